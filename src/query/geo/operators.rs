//! `$geoWithin`, `$geoIntersects`, `$nearSphere`, and `$near` with its alias `$geoNear`.

use std::f64::consts::PI;
use std::rc::Rc;

use super::parse::{Geometry, is_legacy, is_on_globe, on_globe, pair};
use super::shape::Shape;
use super::sphere::{Cap, TOUCHING, Vector};
use crate::error::Result;
use crate::query::traverse::Search;
use crate::query::{Condition, Filter, Test};
use crate::value::{Collation, Doc, Element, Path, Value};
use crate::{bail, error};

/// The server's.
const EARTH_RADIUS_METRES: f64 = 6_378_100.0;

pub enum GeoTest {
    /// `$box` and `$polygon`, on a plane.
    FlatPolygon(Vec<[f64; 2]>),
    FlatCircle([f64; 2], f64),
    Cap(Cap),
    /// Each with its bounding cap.
    Within(Shape, Cap),
    Intersects(Shape, Cap),
    Near(Near),
}

#[derive(Clone, Copy)]
pub struct Near {
    pub center: Vector,
    /// In radians.
    pub least: f64,
    pub most: f64,
    /// What a radian is in the query's unit: metres with GeoJSON, radians with a legacy pair.
    unit: f64,
}

impl GeoTest {
    pub fn is_operator(name: &str) -> bool {
        matches!(name, "$geoWithin" | "$within" | "$geoIntersects") || GeoTest::is_near_operator(name)
    }

    pub fn is_near_operator(name: &str) -> bool {
        matches!(name, "$near" | "$geoNear" | "$nearSphere")
    }

    /// `operators` is everything that a filter says about the field.
    pub fn parse(operator: Element, operators: Doc) -> Result<GeoTest> {
        let (name, argument) = (operator.name, operator.value());
        if GeoTest::is_near_operator(name) {
            return Near::parse_operator(operator, operators).map(GeoTest::Near);
        } else if operators.iter().nth(1).is_some() {
            bail!(BadValue, "{name} must be the only operator of its field; use $and for more");
        }
        let mut shapes = argument.as_doc().unwrap_or(Doc::EMPTY).iter().filter(|field| field.name != "$uniqueDocs");
        let (Some(shape), None) = (shapes.next(), shapes.next()) else {
            bail!(BadValue, "{name} needs one shape, such as {{ $geometry: ... }}, not {argument}")
        };
        let parts: Vec<_> = shape.children().unwrap_or(Doc::EMPTY).values().collect();
        let radius = |value: Value| {
            let radius = value.as_number().map(|radius| radius.to_f64()).filter(|radius| *radius >= 0.0);
            radius.ok_or_else(|| error!(BadValue, "a radius is a number that is not negative, not {value}"))
        };
        Ok(match (shape.name, &parts[..]) {
            ("$geometry", _) => GeoTest::of_geometry(name, shape.value())?,
            _ if name == "$geoIntersects" => bail!(BadValue, "$geoIntersects needs a $geometry"),
            ("$box", &[corner, opposite, ..]) => {
                let ([x, y], [u, v]) = (pair(corner)?, pair(opposite)?);
                GeoTest::FlatPolygon(vec![[x, y], [u, y], [u, v], [x, v]])
            }
            ("$polygon", [_, _, _, ..]) => {
                GeoTest::FlatPolygon(parts.iter().copied().map(pair).collect::<Result<_>>()?)
            }
            ("$center", &[center, size]) => GeoTest::FlatCircle(pair(center)?, radius(size)?),
            ("$centerSphere", &[center, size]) => {
                GeoTest::Cap(Cap { center: Vector::at(on_globe(pair(center)?)?), radius: radius(size)? })
            }
            _ => bail!(BadValue, "{argument} is no $geometry, $box, $polygon, $center or $centerSphere"),
        })
    }

    fn of_geometry(operator: &str, value: Value) -> Result<GeoTest> {
        let geometry = Geometry::parse(value)?;
        geometry.check_rings()?;
        let shape = match geometry {
            Geometry::Point(point) => Shape { points: vec![Vector::at(on_globe(point)?)], ..Shape::default() },
            Geometry::Shape(shape) => shape,
        };
        let cap = shape.bounding_cap();
        match operator {
            "$geoIntersects" => Ok(GeoTest::Intersects(shape, cap)),
            _ if shape.polygons.is_empty() => bail!(BadValue, "$geoWithin needs a Polygon or a MultiPolygon"),
            _ => Ok(GeoTest::Within(shape, cap)),
        }
    }

    /// A cap that every match reaches into, if the test is on the sphere.
    pub fn bounding_cap(&self) -> Option<Cap> {
        if let GeoTest::Cap(cap) | GeoTest::Within(_, cap) | GeoTest::Intersects(_, cap) = self {
            Some(*cap)
        } else {
            None
        }
    }

    pub fn accepts(&self, value: Element) -> bool {
        value.children().is_some()
            && match (self, Geometry::parse(value.value())) {
                (_, Err(_)) => false,
                (GeoTest::Near(near), Ok(geometry)) => near.distance_to(&geometry).is_some_and(|d| near.admits(d)),
                (_, Ok(Geometry::Point(point))) => self.accepts_point(point),
                (GeoTest::Cap(cap), Ok(Geometry::Shape(shape))) => shape.is_within(*cap),
                (GeoTest::Within(region, _), Ok(Geometry::Shape(shape))) => region.contains(&shape),
                (GeoTest::Intersects(region, _), Ok(Geometry::Shape(shape))) => region.intersects(&shape),
                _ => false,
            }
    }

    fn accepts_point(&self, point @ [x, y]: [f64; 2]) -> bool {
        match self {
            GeoTest::FlatPolygon(corners) => flat_polygon_holds(corners, point),
            GeoTest::FlatCircle([u, v], radius) => ((x - u) * (x - u) + (y - v) * (y - v)).sqrt() <= *radius,
            _ if !is_on_globe(point) => false,
            GeoTest::Cap(cap) => cap.center.distance(Vector::at(point)) <= cap.radius,
            GeoTest::Within(region, cap) | GeoTest::Intersects(region, cap) => {
                let point = Vector::at(point);
                cap.center.distance(point) <= cap.radius + TOUCHING && region.touches(point)
            }
            GeoTest::Near(_) => false,
        }
    }
}

fn flat_polygon_holds(corners: &[[f64; 2]], [x, y]: [f64; 2]) -> bool {
    let mut is_inside = false;
    for (&[ax, ay], &[bx, by]) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        let side = (bx - ax) * (y - ay) - (by - ay) * (x - ax);
        if side == 0.0 && (ax - x) * (bx - x) <= 0.0 && (ay - y) * (by - y) <= 0.0 {
            return true;
        }
        is_inside ^= (ay > y) != (by > y) && (side > 0.0) == (by > ay);
    }
    is_inside
}

impl Near {
    /// Admits no distance.
    pub const NOWHERE: Near = Near { center: Vector::POLE, least: PI, most: 0.0, unit: 1.0 };

    /// The filter that `{ path: { $near } }` gives.
    pub fn filter(self, path: Path) -> Filter {
        let test = Test::Geo(Box::new(GeoTest::Near(self)));
        Filter::Field(Rc::new(Condition { path, test, collation: Collation::BINARY }))
    }

    /// `point` is GeoJSON, or a legacy pair if `is_spherical`. The limits are in metres or radians accordingly.
    pub fn new(point: Value, is_spherical: bool, least: Option<Value>, most: Option<Value>) -> Result<Near> {
        let Geometry::Point(center) = Geometry::parse(point)? else { bail!(BadValue, "{point} is not a point") };
        let unit = if is_legacy(point) { 1.0 } else { EARTH_RADIUS_METRES };
        if is_legacy(point) && !is_spherical {
            bail!(
                NoQueryExecutionPlans,
                "distances on a plane need a 2d index, which is not supported; give a GeoJSON point"
            );
        }
        let limit =
            |value: Option<Value>, default| match value.map(|value| (value, value.as_number().map(|n| n.to_f64()))) {
                None => Ok(default),
                Some((_, Some(distance @ 0.0..))) => Ok(distance / unit),
                Some((value, _)) => Err(error!(BadValue, "a distance is a number that is not negative, not {value}")),
            };
        Ok(Near {
            center: Vector::at(on_globe(center)?),
            least: limit(least, 0.0)?,
            most: limit(most, PI)?.min(PI),
            unit,
        })
    }

    fn parse_operator(operator: Element, siblings: Doc) -> Result<Near> {
        let inner = operator.value().as_doc().and_then(|spec| Some((spec.get("$geometry")?, spec)));
        let (point, limits) = inner.unwrap_or((operator.value(), siblings));
        let is_known = |name| {
            matches!(name, "$geometry" | "$minDistance" | "$maxDistance" | "$uniqueDocs") || name == operator.name
        };
        if let Some(unknown) = limits.iter().find(|field| !is_known(field.name)) {
            bail!(BadValue, "{} cannot go with {}", unknown.name, operator.name);
        } else if inner.is_some() && (is_legacy(point) || siblings.iter().nth(1).is_some()) {
            bail!(
                BadValue,
                "{} takes {{ $geometry: a GeoJSON point, $minDistance, $maxDistance }} alone",
                operator.name
            );
        }
        // A legacy point may carry the greatest distance as a third number.
        let third = operator.children().filter(|_| is_legacy(point)).and_then(|numbers| numbers.values().nth(2));
        let most = limits.get("$maxDistance").or(third);
        Near::new(point, operator.name == "$nearSphere", limits.get("$minDistance"), most)
    }

    pub fn admits(&self, radians: f64) -> bool {
        (self.least..=self.most).contains(&radians)
    }

    pub fn in_unit(&self, radians: f64) -> f64 {
        radians * self.unit
    }

    fn distance_to(&self, geometry: &Geometry) -> Option<f64> {
        match geometry {
            Geometry::Point(point) => is_on_globe(*point).then(|| self.center.distance(Vector::at(*point))),
            Geometry::Shape(shape) => Some(shape.distance(self.center)),
        }
    }

    /// The nearest geometry on a path of a document, and its distance in radians.
    pub fn nearest<'a>(&self, doc: Doc<'a>, path: &Path) -> Option<(f64, Value<'a>)> {
        let mut nearest: Option<(f64, Value)> = None;
        let accepts = &mut |found: Option<Element<'a>>| {
            if let Some(value) = found.map(|element| element.value())
                && let Some(distance) = Geometry::parse(value).ok().and_then(|geometry| self.distance_to(&geometry))
                && nearest.is_none_or(|(least, _)| distance < least)
            {
                nearest = Some((distance, value));
            }
            Ok(false)
        };
        Search { expand: false, accepts }.in_doc(doc, path.parts()).ok()?;
        nearest
    }
}
