//! GeoJSON geometries, and how two of them lie to each other. Borders belong to their shapes.

use std::f64::consts::{FRAC_PI_2, PI};

use super::sphere::{Cap, TOUCHING, Vector, edges_cross};

#[derive(Default)]
pub struct Shape {
    pub points: Vec<Vector>,
    pub lines: Vec<Vec<Vector>>,
    /// Each is a closed ring and then its holes.
    pub polygons: Vec<Vec<Vec<Vector>>>,
    /// The one polygon is the larger side of its ring.
    pub is_inverted: bool,
}

impl Shape {
    fn chains(&self) -> impl Iterator<Item = &Vec<Vector>> {
        self.lines.iter().chain(self.polygons.iter().flatten())
    }

    fn edges(&self) -> Vec<&[Vector]> {
        self.chains().flat_map(|chain| chain.windows(2)).collect()
    }

    fn vertices(&self) -> Vec<Vector> {
        self.points.iter().chain(self.chains().flatten()).copied().collect()
    }

    /// Whether a polygon holds the point. On a border the answer is either.
    fn encloses(&self, point: Vector) -> bool {
        let holds = |rings: &Vec<Vec<Vector>>| rings.iter().filter(|ring| point.is_inside(ring)).count() % 2 == 1;
        self.polygons.iter().any(holds) != self.is_inverted
    }

    fn distance_to_outline(&self, point: Vector) -> f64 {
        let to_points = self.points.iter().map(|other| point.distance(*other));
        let to_edges = self.chains().flat_map(|chain| chain.windows(2)).map(|edge| point.distance_to_edge(edge));
        to_points.chain(to_edges).fold(PI, f64::min)
    }

    pub fn distance(&self, point: Vector) -> f64 {
        if self.encloses(point) { 0.0 } else { self.distance_to_outline(point) }
    }

    pub fn touches(&self, point: Vector) -> bool {
        self.distance(point) <= TOUCHING
    }

    fn crosses(&self, other: &Shape) -> bool {
        let theirs = other.edges();
        self.edges().iter().any(|ours| theirs.iter().any(|edge| edges_cross(ours, edge)))
    }

    pub fn intersects(&self, other: &Shape) -> bool {
        let reaches = |a: &Shape, b: &Shape| a.vertices().into_iter().any(|vertex| b.touches(vertex));
        reaches(self, other) || reaches(other, self) || self.crosses(other)
    }

    pub fn contains(&self, other: &Shape) -> bool {
        let is_deep_inside = |vertex: Vector| other.encloses(vertex) && other.distance_to_outline(vertex) > TOUCHING;
        other.vertices().into_iter().all(|vertex| self.touches(vertex))
            && !self.crosses(other)
            // A polygon around one of our holes is not inside.
            && !self.vertices().into_iter().any(is_deep_inside)
    }

    pub fn is_within(&self, cap: Cap) -> bool {
        PI - self.distance(cap.center.opposite()) <= cap.radius
    }

    /// A cap that holds all of it.
    pub fn bounding_cap(&self) -> Cap {
        let vertices = self.vertices();
        let sum = vertices.iter().copied().reduce(|sum, vertex| sum.plus(vertex, 1.0));
        let center = Vector::at(sum.map_or([0.0; 2], Vector::degrees));
        let radius = vertices.iter().map(|vertex| center.distance(*vertex)).fold(0.0, f64::max);
        // Only a cap smaller than a hemisphere holds the arcs between its points.
        Cap { center, radius: if radius < FRAC_PI_2 && !self.is_inverted { radius + 1e-9 } else { PI } }
    }
}
