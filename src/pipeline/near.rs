//! `$geoNear`: a `$near` query, and the fields that it adds to each document.

use super::paths;
use crate::catalog::{Collection, Special};
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Expr, Meta, field_path, named, wrong};
use crate::query::{Filter, Near};
use crate::value::{Doc, DocBuf, Fields, Path, Value};
use crate::{bail, error};

const NAME: &str = "$geoNear";
const OPTIONS: &str =
    "near distanceField? key? spherical? minDistance? maxDistance? query? distanceMultiplier? includeLocs?";

pub struct GeoNear {
    near: Near,
    /// The field that holds locations. If none is given, it is learnt from the collection's index.
    key: Option<Path>,
    distance_field: Option<Path>,
    location_field: Option<Path>,
    multiplier: f64,
}

impl GeoNear {
    /// Also gives its `query`.
    pub fn compile(spec: Value, context: &Context) -> Result<(GeoNear, Filter)> {
        named(NAME, spec, OPTIONS, &[10065, 2, 5860400])?;
        let options = Fields::new(spec.as_doc().unwrap_or(Doc::EMPTY), NAME);
        let path = |name| options.string(name)?.map(field_path).transpose();
        // These three may be expressions, such as a variable of `$lookup`.
        let compile = |name| options.doc.get(name).map(|spec| Expr::compile(spec, context)).transpose();
        let given = [compile("near")?, compile("minDistance")?, compile("maxDistance")?];
        if given.iter().flatten().any(|expr| expr.as_constant().is_none()) {
            bail!(Location(5860402), "the point and the distances of {NAME} cannot depend on a document");
        }
        let [point, least, most] = given.each_ref().map(|expr| expr.as_ref()?.as_constant()?);
        let near = match Near::new(point.unwrap_or(Value::Null), options.loose_flag("spherical")?, least, most) {
            // A `$lookup` first tries its pipeline with every variable null.
            Err(_) if context.defers_errors => Near::NOWHERE,
            near => near?,
        };
        let multiplier = options.get("distanceMultiplier").unwrap_or(Value::Int32(1));
        let Some(multiplier @ 0.0..) = multiplier.as_number().map(|number| number.to_f64()) else {
            return Err(wrong(2, NAME, "a distanceMultiplier that is not negative", Some(multiplier)));
        };
        let (key, distance_field, location_field) = (path("key")?, path("distanceField")?, path("includeLocs")?);
        let query = Filter::compile(options.refuse_null("query")?.doc("query")?.unwrap_or(Doc::EMPTY), context)?;
        Ok((GeoNear { near, key, distance_field, location_field, multiplier }, query))
    }

    pub fn filter_in(&mut self, collection: &Collection) -> Result<Filter> {
        let key = self.key.take().map_or_else(|| only_indexed_field(collection), Ok)?;
        Ok(self.near.filter(self.key.insert(key).clone()))
    }

    pub fn annotate(&self, doc: Doc, meta: &mut Meta) -> Result<DocBuf> {
        meta.geo_distance = meta.geo_distance.map(|distance| distance * self.multiplier);
        let with = |doc: Doc, path: &Option<Path>, value| match path {
            Some(path) => paths::with(doc, path, value, Vec::new()),
            None => Ok(doc.to_buf()),
        };
        let measured = with(doc, &self.distance_field, meta.geo_distance.map(Value::Double))?;
        let Some(key) = self.key.as_ref().filter(|_| self.location_field.is_some()) else { return Ok(measured) };
        with(measured.as_doc(), &self.location_field, self.near.nearest(doc, key).map(|(_, location)| location))
    }
}

fn only_indexed_field(collection: &Collection) -> Result<Path> {
    let mut fields = collection.indexes.iter().filter_map(|index| match &index.special {
        Some(Special::Sphere(sphere)) if !index.hidden => sphere.paths.first(),
        _ => None,
    });
    match (fields.next(), fields.next()) {
        (Some(only), None) => Ok(only.clone()),
        (None, _) => Err(error!(IndexNotFound, "{NAME} needs an index; call createIndex({{ field: \"2dsphere\" }})")),
        _ => Err(error!(IndexNotFound, "there are several 2dsphere indexes, so {NAME} needs a 'key'")),
    }
}
