//! The stages that deal with each document as it comes, and hold nothing.

use std::mem::take;

use super::Reshape;
use super::run::{Next, Stage};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Expr, Meta, Reads, set_variable};
use crate::plan::Flow;
use crate::query::Filter;
use crate::value::{Doc, Value, Writer};

impl Stage for Filter {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        if self.matches_with(doc, meta)? { next.push(doc, meta) } else { Ok(Flow::More) }
    }

    fn needs(&self, reads: &mut Reads) {
        reads.add(&self.reads());
    }
}

/// `$skip` and `$limit`.
pub struct Slice {
    pub skip: u64,
    pub limit: u64,
}

impl Stage for Slice {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        if self.skip > 0 {
            self.skip -= 1;
            return Ok(Flow::More);
        }
        self.limit -= 1;
        next.push(doc, meta).map(|flow| if self.limit == 0 { Flow::Enough } else { flow })
    }

    fn is_satisfied(&self) -> bool {
        self.limit == 0
    }

    fn needs(&self, _: &mut Reads) {}
}

/// Makes one document from another, reusing one buffer.
pub struct Rewrite {
    kind: RewriteKind,
    buffer: Vec<u8>,
}

pub enum RewriteKind {
    Reshape(Reshape),
    /// Keeps only these top-level fields.
    Trim(Vec<Box<str>>),
}

impl Rewrite {
    pub fn new(kind: RewriteKind) -> Rewrite {
        Rewrite { kind, buffer: Vec::new() }
    }
}

impl Stage for Rewrite {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        let mut out = Writer::reusing(take(&mut self.buffer));
        let result = match &self.kind {
            RewriteKind::Reshape(reshape) => reshape.apply(doc, meta, out)?,
            RewriteKind::Trim(names) => {
                for field in doc.iter().filter(|field| names.iter().any(|name| **name == *field.name)) {
                    out.element(field);
                }
                out.finish()
            }
        };
        let flow = next.push(result.as_doc(), meta);
        self.buffer = result.into_bytes();
        flow
    }

    fn memory(&self) -> usize {
        self.buffer.capacity()
    }

    fn needs(&self, reads: &mut Reads) {
        if let RewriteKind::Reshape(reshape) = &self.kind {
            if !reshape.keeps_other_fields() {
                reads.clear_fields();
            }
            reads.add(reshape.reads());
        }
    }
}

pub struct Redact(Expr);

impl Redact {
    pub fn compile(spec: Value, context: &Context) -> Result<Redact> {
        let mut context = context.clone();
        for (name, verdict) in [("KEEP", "keep"), ("PRUNE", "prune"), ("DESCEND", "descend")] {
            set_variable(&mut context, name, Some(verdict.into()));
        }
        Expr::compile_with_current(spec, &context).map(Redact)
    }

    /// `None` to prune, otherwise whether to look deeper.
    fn descends(&self, root: Doc, current: Doc, meta: &Meta) -> Result<Option<bool>> {
        match self.0.evaluate_with_current(root, current, meta)?.as_deref() {
            Some("prune") => Ok(None),
            Some("keep") => Ok(Some(false)),
            Some("descend") => Ok(Some(true)),
            _ => bail!(Location(17053), "the expression of $redact must give $$KEEP, $$PRUNE or $$DESCEND"),
        }
    }

    fn write_fields(&self, root: Doc, fields: Doc, meta: &Meta, out: &mut Writer) -> Result<()> {
        for field in fields {
            match field.value() {
                Value::Array(items) => self.write_fields(root, items, meta, out.begin_array(field.name))?,
                Value::Doc(inner) => match self.descends(root, inner, meta)? {
                    Some(true) => self.write_fields(root, inner, meta, out.begin_doc(field.name))?,
                    Some(false) => _ = out.begin_doc(field.name).extend(inner),
                    None => continue,
                },
                _ => {
                    out.element(field);
                    continue;
                }
            }
            out.end();
        }
        Ok(())
    }
}

impl Stage for Redact {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        match self.descends(doc, doc, meta)? {
            None => Ok(Flow::More),
            Some(false) => next.push(doc, meta),
            Some(true) => {
                let mut out = Writer::new();
                self.write_fields(doc, doc, meta, &mut out)?;
                next.push(out.finish().as_doc(), meta)
            }
        }
    }

    fn needs(&self, reads: &mut Reads) {
        reads.add(self.0.reads());
        reads.whole_document = true;
    }
}
