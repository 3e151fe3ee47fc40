//! The paths of an update as one tree, in the order in which the server applies them.

use std::cmp::Ordering;
use std::rc::Rc;

use super::modifier::Modifier;
use crate::error::Result;
use crate::value::{Part, Path};
use crate::{bail, error};

#[derive(Clone)]
pub(super) enum Node {
    Leaf(Rc<Leaf>),
    Branch(Rc<Branch>),
}

pub(super) struct Leaf {
    pub path: Path,
    pub modifier: Modifier,
}

#[derive(Clone, Default)]
pub(super) struct Branch {
    /// The children are `$[name]` and `$[]`, under their bare names, rather than fields.
    pub of_items: bool,
    /// Sorted by [`compare_names`].
    pub children: Vec<(Part, Node)>,
    /// The child `$`.
    pub positional: Option<Node>,
}

/// By bytes, except that positions go by number.
pub(super) fn compare_names(a: &Part, b: &Part) -> Ordering {
    fn key(part: &Part) -> (&str, Option<usize>) {
        (if part.position.is_some() { "0" } else { &part.name }, part.position)
    }
    key(a).cmp(&key(b))
}

/// The `name` of `$[name]`.
pub(super) fn item_identifier(part: &Part) -> Option<&str> {
    part.name.strip_prefix("$[")?.strip_suffix(']')
}

impl Node {
    /// A path in which `$`, `$[]` and `$[name]` have their meanings.
    pub fn path(path: &Path, modifier: Modifier) -> Node {
        path.parts().iter().rfold(Node::leaf(path, modifier), |node, part| match item_identifier(part) {
            Some(name) => Branch { of_items: true, ..Branch::field(Part::new(name), node) }.into(),
            None if &*part.name == "$" => Branch { positional: Some(node), ..Branch::default() }.into(),
            None => Branch::field(part.clone(), node).into(),
        })
    }

    pub fn literal_path(path: &Path, modifier: Modifier) -> Node {
        path.parts().iter().rfold(Node::leaf(path, modifier), |node, part| Branch::field(part.clone(), node).into())
    }

    fn leaf(path: &Path, modifier: Modifier) -> Node {
        Node::Leaf(Rc::new(Leaf { path: path.clone(), modifier }))
    }

    /// The path of some leaf below, for messages.
    pub fn some_path(&self) -> &str {
        match self {
            Node::Leaf(leaf) => leaf.path.as_str(),
            Node::Branch(branch) => branch.nodes().next().map_or("", Node::some_path),
        }
    }

    pub fn merge_all(nodes: &[Node]) -> Result<Node> {
        match nodes {
            [] => Ok(Branch::default().into()),
            [only] => Ok(only.clone()),
            _ => {
                let (left, right) = nodes.split_at(nodes.len() / 2);
                Node::merge_all(left)?.merge(&Node::merge_all(right)?)
            }
        }
    }

    /// Fails if both change the same field.
    pub fn merge(&self, other: &Node) -> Result<Node> {
        let conflict = || {
            let (ours, theirs) = (self.some_path(), other.some_path());
            error!(ConflictingUpdateOperators, "the paths '{ours}' and '{theirs}' conflict")
        };
        let (Node::Branch(a), Node::Branch(b)) = (self, other) else { return Err(conflict()) };
        if a.of_items != b.of_items {
            return Err(conflict());
        }
        let (mut ours, mut theirs) = (&a.children[..], &b.children[..]);
        let mut children = Vec::with_capacity(ours.len() + theirs.len());
        while let ([x, our_rest @ ..], [y, their_rest @ ..]) = (ours, theirs) {
            let child;
            (child, ours, theirs) = match compare_names(&x.0, &y.0) {
                Ordering::Less => (x.clone(), our_rest, theirs),
                Ordering::Greater => (y.clone(), ours, their_rest),
                Ordering::Equal => ((x.0.clone(), x.1.merge(&y.1)?), our_rest, their_rest),
            };
            children.push(child);
        }
        children.extend(ours.iter().chain(theirs).cloned());
        let positional = match (&a.positional, &b.positional) {
            (Some(x), Some(y)) => Some(x.merge(y)?),
            (x, y) => x.as_ref().or(y.as_ref()).cloned(),
        };
        Ok(Branch { of_items: a.of_items, children, positional }.into())
    }
}

impl Branch {
    fn field(name: Part, node: Node) -> Branch {
        Branch { children: vec![(name, node)], ..Branch::default() }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.children.iter().map(|(_, node)| node).chain(&self.positional)
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        // Comparing for equality is cheaper than ordering, and most updates have few fields.
        if self.children.len() <= 16 {
            return self.children.iter().position(|(part, _)| *part.name == *name);
        }
        let name = Part::new(name);
        self.children.binary_search_by(|(part, _)| compare_names(part, &name)).ok()
    }

    /// The same branch with `$` as the position that it stands for and, in an array, `01` as `1`.
    pub fn resolved(&self, position: Option<usize>, in_array: bool) -> Result<Node> {
        let at = |position: usize| Part::new(&position.to_string());
        let mut fields: Vec<Node> = Vec::new();
        for (name, node) in &self.children {
            let name = loose_position(name).filter(|_| in_array).map_or_else(|| name.clone(), at);
            fields.push(Branch::field(name, node.clone()).into());
        }
        if let Some(node) = &self.positional {
            let Some(position) = position else {
                bail!(BadValue, "the $ in '{}' needs a filter that matches an item of the array", node.some_path())
            };
            fields.push(Branch::field(at(position), node.clone()).into());
        }
        Node::merge_all(&fields)
    }
}

/// Unlike filters, updates accept leading zeros.
pub(super) fn loose_position(part: &Part) -> Option<usize> {
    part.name.parse().ok().filter(|_| !part.name.starts_with('+'))
}

impl From<Branch> for Node {
    fn from(branch: Branch) -> Node {
        Node::Branch(Rc::new(branch))
    }
}
