//! Geospatial operators and `2dsphere` indexes. Coordinates are longitude, then latitude, in degrees.

mod index;
mod operators;
mod parse;
mod shape;
mod sphere;

pub use index::{Located, SphereIndex};
pub use operators::{GeoTest, Near};
pub use sphere::Cap;
