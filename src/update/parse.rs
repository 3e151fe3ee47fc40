//! From update operators and `arrayFilters` to a tree, with the server's errors.

use super::modifier::Modifier;
use super::tree::{Node, item_identifier};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::query::{Filter, sorted_order};
use crate::value::{Doc, MAX_COMMAND_DEPTH, Path, Value, is_among};

const OPERATORS: &str =
    "$set $setOnInsert $unset $inc $mul $min $max $rename $currentDate $bit $push $addToSet $pop $pull $pullAll";

pub(super) struct Operators {
    pub tree: Node,
    /// Sorted by identifier.
    pub array_filters: Vec<ArrayFilter>,
}

#[derive(Clone)]
pub(super) struct ArrayFilter {
    pub identifier: Box<str>,
    pub filter: Filter,
}

pub(super) fn place_of(filters: &[ArrayFilter], identifier: &str) -> Option<usize> {
    filters.binary_search_by(|filter| (*filter.identifier).cmp(identifier)).ok()
}

impl Operators {
    pub fn parse(update: Doc, array_filters: Doc, context: &Context) -> Result<Operators> {
        let array_filters = parse_array_filters(array_filters, context)?;
        let (mut paths, mut used) = (Vec::new(), vec![false; array_filters.len()]);
        let parsed = add_paths(update, &array_filters, &mut used, &mut paths, context);
        // As on the server, a conflict among the fields before a bad one is reported first.
        let tree = Node::merge_all(&paths)?;
        parsed?;
        if let Some(unused) = used.iter().position(|used| !used) {
            bail!(FailedToParse, "the update does not use the array filter '{}'", array_filters[unused].identifier);
        }
        Ok(Operators { tree, array_filters })
    }
}

/// Adds a node for each field of each operator, and notes which array filters they use.
fn add_paths(
    update: Doc,
    array_filters: &[ArrayFilter],
    used: &mut [bool],
    paths: &mut Vec<Node>,
    context: &Context,
) -> Result<()> {
    for operator in update {
        let name = operator.name;
        if !is_among(OPERATORS, name) {
            bail!(FailedToParse, "unknown update operator: {name}; an update holds only operators, or none");
        }
        let Some(fields) = operator.value().as_doc() else {
            bail!(FailedToParse, "{name} needs a document of fields, not {}", operator.value())
        };
        for field in fields {
            let path = update_path(field.name)?;
            if name == "$rename" {
                paths.push(Node::path(&path, Modifier::Unset));
                let target = rename_target(&path, field.value())?;
                paths.push(Node::path(&target, Modifier::MoveFrom(path)));
                continue;
            }
            for identifier in path.parts().iter().filter_map(item_identifier).filter(|name| !name.is_empty()) {
                let Some(place) = place_of(array_filters, identifier) else {
                    bail!(BadValue, "arrayFilters has no filter for '{identifier}' in '{path}'")
                };
                used[place] = true;
            }
            paths.push(Node::path(&path, Modifier::parse(name, field, context)?));
        }
    }
    Ok(())
}

fn update_path(text: &str) -> Result<Path> {
    let path = Path::new(text);
    let parts = path.parts();
    if parts.iter().any(|part| part.name.is_empty()) {
        bail!(EmptyFieldName, "the update path '{text}' has an empty part");
    } else if parts.len() > MAX_COMMAND_DEPTH {
        bail!(Overflow, "an update path may have at most {MAX_COMMAND_DEPTH} parts");
    } else if &*parts[0].name == "$" || item_identifier(&parts[0]).is_some() {
        bail!(BadValue, "the update path '{text}' cannot start with a positional operator");
    } else if parts.iter().filter(|part| &*part.name == "$").count() > 1 {
        bail!(BadValue, "the update path '{text}' has more than one $; use $[name] and arrayFilters");
    }
    Ok(path)
}

fn rename_target(source: &Path, target: Value) -> Result<Path> {
    let Some(text) = target.as_str().filter(|text| !text.contains('\0')) else {
        bail!(BadValue, "$rename needs a new name for '{source}', not {target}")
    };
    let target = update_path(text)?;
    if source.contains(&target) || target.contains(source) {
        bail!(BadValue, "$rename cannot move '{source}' to '{target}', which is on the same path");
    }
    if source.parts().iter().chain(target.parts()).any(|part| &*part.name == "$" || item_identifier(part).is_some()) {
        bail!(BadValue, "$rename of '{source}' to '{target}' cannot use positional operators");
    }
    Ok(target)
}

/// A filter for array items, which are not documents that an expression or an index could read.
pub(super) fn item_filter(filter: Filter) -> Result<Filter> {
    if filter.has_text() {
        bail!(BadValue, "$text cannot test array items");
    } else if filter.contains(&mut |part| matches!(part, Filter::Expr(_) | Filter::Sample(..) | Filter::Schema(_))) {
        bail!(QueryFeatureNotAllowed, "$expr and $jsonSchema cannot test array items; use a pipeline update");
    }
    Ok(filter)
}

fn parse_array_filters(specs: Doc, context: &Context) -> Result<Vec<ArrayFilter>> {
    let mut filters = Vec::new();
    for spec in specs.values() {
        let Some(doc) = spec.as_doc() else { bail!(TypeMismatch, "arrayFilters holds filters, not {spec}") };
        let filter = item_filter(Filter::compile(doc, context)?)?;
        let reads = filter.reads();
        let [identifier] = &reads.fields[..] else {
            bail!(FailedToParse, "all paths of an array filter must start with one and the same name: {spec}")
        };
        if !identifier.starts_with(|c: char| c.is_ascii_lowercase())
            || !identifier.bytes().all(|b| b.is_ascii_alphanumeric())
        {
            bail!(BadValue, "the array filter name '{identifier}' must be a lower-case letter, then letters or digits");
        }
        filters.push(ArrayFilter { identifier: identifier.clone(), filter });
    }
    if filters.len() > 1 {
        let order = sorted_order(filters.len(), &|a, b| filters[a].identifier.cmp(&filters[b].identifier));
        filters = order.into_iter().map(|place| filters[place].clone()).collect();
    }
    if let Some(pair) = filters.windows(2).find(|pair| pair[0].identifier == pair[1].identifier) {
        bail!(FailedToParse, "arrayFilters has two filters for '{}'", pair[0].identifier);
    }
    Ok(filters)
}
