//! Reads legacy coordinate pairs and GeoJSON.

use super::shape::Shape;
use super::sphere::{Vector, edges_cross, is_clockwise};
use crate::error::Result;
use crate::value::{Doc, Value};
use crate::{bail, error};

/// Checking a ring, and comparing two shapes, looks at every pair of edges.
const MAX_VERTICES: usize = 10_000;

const STRICT_WINDING: &str = "urn:x-mongodb:crs:strictwinding:EPSG:4326";

pub enum Geometry {
    /// A legacy pair may lie off the globe.
    Point([f64; 2]),
    Shape(Shape),
}

/// The first two values of an array or document.
pub fn pair(value: Value) -> Result<[f64; 2]> {
    let mut fields = if let Value::Doc(inner) | Value::Array(inner) = value { inner } else { Doc::EMPTY }.values();
    let mut next = || Some(fields.next()?.as_number()?.to_f64()).filter(|number| number.is_finite());
    next().zip(next()).map(Into::into).ok_or_else(|| error!(BadValue, "a point is [longitude, latitude], not {value}"))
}

pub fn is_on_globe([longitude, latitude]: [f64; 2]) -> bool {
    longitude.abs() <= 180.0 && latitude.abs() <= 90.0
}

pub fn on_globe(point: [f64; 2]) -> Result<[f64; 2]> {
    if !is_on_globe(point) {
        let [longitude, latitude] = point.map(Value::Double);
        bail!(BadValue, "longitude {longitude}, latitude {latitude} is out of bounds; the longitude comes first");
    }
    Ok(point)
}

pub fn is_legacy(value: Value) -> bool {
    value.as_doc().is_none_or(|doc| doc.values().next().is_some_and(|first| first.as_number().is_some()))
}

fn list(value: Value<'_>, least: usize) -> Result<Doc<'_>> {
    let items = value.as_array().filter(|items| items.iter().nth(least - 1).is_some());
    items.ok_or_else(|| error!(BadValue, "GeoJSON needs an array of at least {least} here, not {value}"))
}

impl Geometry {
    /// A field of a document: a legacy pair or GeoJSON.
    pub fn parse(value: Value) -> Result<Geometry> {
        if is_legacy(value) { pair(value).map(Geometry::Point) } else { Geometry::geo_json(value) }
    }

    pub fn geo_json(value: Value) -> Result<Geometry> {
        let field = |name| value.as_doc().and_then(|doc| doc.get(name)).unwrap_or(Value::Null);
        let crs =
            field("crs").as_doc().map(|crs| crs.get("properties").and_then(|p| p.as_doc()?.get("name")?.as_str()));
        let is_strict = match crs {
            None | Some(Some("EPSG:4326" | "urn:ogc:def:crs:OGC:1.3:CRS84")) => false,
            Some(Some(STRICT_WINDING)) => true,
            _ => bail!(BadValue, "unknown GeoJSON crs: {}", field("crs")),
        };
        if field("type").as_str() == Some("Point") && !is_strict {
            return on_globe(pair(field("coordinates"))?).map(Geometry::Point);
        }
        let mut reader = Reader { shape: Shape::default(), vertices: 0 };
        reader.add(value)?;
        let mut shape = reader.shape;
        if is_strict {
            let ([rings], Some("Polygon")) = (&shape.polygons[..], field("type").as_str()) else {
                bail!(BadValue, "only a Polygon can have strict winding")
            };
            let [ring] = &rings[..] else { bail!(BadValue, "a Polygon with strict winding cannot have holes") };
            shape.is_inverted = is_clockwise(ring);
        }
        Ok(Geometry::Shape(shape))
    }

    /// Refuses rings that cross themselves, and holes outside their polygon. It is too slow to ask of every read.
    pub fn check_rings(&self) -> Result<()> {
        let Geometry::Shape(shape) = self else { return Ok(()) };
        for rings in &shape.polygons {
            let edges: Vec<_> = rings.iter().flat_map(|ring| ring.windows(2)).collect();
            for (at, edge) in edges.iter().enumerate() {
                crate::pace::spend(at / 16)?;
                if edges[..at].iter().any(|other| edges_cross(edge, other)) {
                    bail!(BadValue, "the edges of a polygon cannot cross");
                }
            }
            if rings.iter().any(|ring| (1..ring.len()).any(|at| ring[1..at].contains(&ring[at]))) {
                bail!(BadValue, "a ring cannot pass through a vertex twice");
            } else if rings[1..].iter().any(|hole| !hole.iter().any(|vertex| vertex.is_inside(&rings[0]))) {
                bail!(BadValue, "the later rings of a polygon are holes, and must lie inside the first");
            }
        }
        Ok(())
    }
}

struct Reader {
    shape: Shape,
    vertices: usize,
}

impl Reader {
    fn add(&mut self, geometry: Value) -> Result<()> {
        let field = |name| geometry.as_doc().and_then(|doc| doc.get(name)).unwrap_or(Value::Null);
        let kind = field("type").as_str().unwrap_or_default();
        match (kind, kind.strip_prefix("Multi")) {
            ("GeometryCollection", _) => list(field("geometries"), 1)?.values().try_for_each(|part| self.add(part)),
            (_, Some(single)) => {
                list(field("coordinates"), 1)?.values().try_for_each(|part| self.add_part(single, part))
            }
            _ => self.add_part(kind, field("coordinates")),
        }
    }

    fn add_part(&mut self, kind: &str, coordinates: Value) -> Result<()> {
        match kind {
            "Point" => {
                let point = self.vertex(coordinates)?;
                self.shape.points.push(point);
            }
            "LineString" => {
                let line = self.chain(coordinates, 2)?;
                self.shape.lines.push(line);
            }
            "Polygon" => {
                let mut rings = Vec::new();
                for positions in list(coordinates, 1)?.values() {
                    let ring = self.chain(positions, 4)?;
                    if ring.first() != ring.last() {
                        bail!(BadValue, "a ring must end where it starts: {positions}");
                    }
                    rings.push(ring);
                }
                self.shape.polygons.push(rings);
            }
            _ => bail!(BadValue, "unknown GeoJSON type '{kind}'"),
        }
        Ok(())
    }

    fn vertex(&mut self, position: Value) -> Result<Vector> {
        self.vertices += 1;
        if self.vertices > MAX_VERTICES {
            bail!(BadValue, "a geometry may have at most {MAX_VERTICES} vertices");
        }
        on_globe(pair(position)?).map(Vector::at)
    }

    fn chain(&mut self, positions: Value, least: usize) -> Result<Vec<Vector>> {
        let mut chain =
            list(positions, least)?.values().map(|position| self.vertex(position)).collect::<Result<Vec<_>>>()?;
        chain.dedup();
        if chain.len() < least {
            bail!(BadValue, "a line or ring has too few different vertices: {positions}");
        }
        Ok(chain)
    }
}
