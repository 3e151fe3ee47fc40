//! Geometry on the unit sphere. Edges are the shorter arcs of great circles, and distances are in radians.

use std::f64::consts::{PI, TAU};

/// Closer than this counts as touching: a tenth of a micrometre on the earth.
pub const TOUCHING: f64 = 1.5e-14;

/// A unit vector, or a difference or product of them.
#[derive(Clone, Copy, PartialEq)]
pub struct Vector([f64; 3]);

/// Everything within `radius` of `center`.
#[derive(Clone, Copy)]
pub struct Cap {
    pub center: Vector,
    pub radius: f64,
}

impl Vector {
    pub const POLE: Vector = Vector([0.0, 0.0, 1.0]);

    pub fn at([longitude, latitude]: [f64; 2]) -> Vector {
        let ((sin, cos), (z, width)) = (longitude.to_radians().sin_cos(), latitude.to_radians().sin_cos());
        Vector([cos * width, sin * width, z])
    }

    pub fn degrees(self) -> [f64; 2] {
        let [x, y, z] = self.0;
        [y.atan2(x), z.atan2((x * x + y * y).sqrt())].map(f64::to_degrees)
    }

    pub fn plus(self, other: Vector, times: f64) -> Vector {
        Vector([0, 1, 2].map(|axis| self.0[axis] + other.0[axis] * times))
    }

    fn minus(self, other: Vector) -> Vector {
        self.plus(other, -1.0)
    }

    fn dot(self, other: Vector) -> f64 {
        self.0[0] * other.0[0] + self.0[1] * other.0[1] + self.0[2] * other.0[2]
    }

    fn cross(self, other: Vector) -> Vector {
        let (a, b) = (self.0, other.0);
        Vector([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])
    }

    fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    pub fn opposite(self) -> Vector {
        Vector(self.0.map(|part| -part))
    }

    pub fn distance(self, other: Vector) -> f64 {
        self.cross(other).length().atan2(self.dot(other))
    }

    pub fn distance_to_edge(self, edge: &[Vector]) -> f64 {
        let (a, b, normal) = (edge[0], edge[1], normal(edge));
        if normal.cross(a).dot(self) > 0.0 && b.cross(normal).dot(self) > 0.0 {
            normal.dot(self).abs().atan2(normal.cross(self).length())
        } else {
            self.distance(a).min(self.distance(b))
        }
    }

    /// The area of the side of a closed ring that this point is not on: positive if that side is on the left.
    pub fn area_beyond(self, ring: &[Vector]) -> f64 {
        // Each edge makes a triangle with the opposite point. Differences keep small rings precise.
        let triangle = |edge: &[Vector]| {
            let (a, b) = (edge[0].minus(self), edge[1].minus(self));
            2.0 * (-self.dot(a.cross(b))).atan2(a.dot(b))
        };
        ring.windows(2).map(triangle).sum()
    }

    /// Whether it is on the smaller side of a closed ring.
    pub fn is_inside(self, ring: &[Vector]) -> bool {
        self.area_beyond(ring).abs() > TAU
    }
}

/// Whether the left of a closed ring is its larger side.
pub fn is_clockwise(ring: &[Vector]) -> bool {
    ring[0].opposite().area_beyond(ring).rem_euclid(4.0 * PI) > TAU
}

fn normal(edge: &[Vector]) -> Vector {
    edge[0].cross(edge[1].minus(edge[0]))
}

/// Whether two edges cross at a point inside both.
pub fn edges_cross(first: &[Vector], second: &[Vector]) -> bool {
    let sides = |edge: &[Vector], other: &[Vector]| {
        let normal = normal(edge);
        let margin = normal.length() * TOUCHING;
        [other[0], other[1]].map(|end| normal.dot(end)).map(|side| i8::from(side > margin) - i8::from(side < -margin))
    };
    let [c, d] = sides(first, second);
    c * d == -1 && sides(second, first) == [d, c]
}
