//! What a migration does to the writes that are still in the outbox.

use std::ops::Range;

use crate::catalog::outbox::{self, subject};
use crate::catalog::{BASES, OUTBOX};
use crate::command::sync::pending::{self, borrowed, has_insert};
use crate::context::Context;
use crate::error::Result;
use crate::query::Filter;
use crate::store::{Draft, Scan, View};
use crate::value::{Doc, DocBuf, Fields, Type, Writer};

use rustc_hash::FxHashMap;

/// The outbox, as far as a migration needs it.
#[derive(Default)]
pub struct Unsent {
    /// `{ c, id }` of each document with writes.
    pub documents: Vec<DocBuf>,
    /// In order.
    transactions: Vec<Range<u64>>,
}

impl Unsent {
    pub async fn read(view: &View) -> Result<Unsent> {
        let (mut scan, mut unsent) = (Scan::all(OUTBOX), Unsent::default());
        while let Some(run) = scan.next(view).await? {
            for (number, write) in run.entries().map(|(key, it)| (outbox::number_ending(key), Doc::trusted(it))) {
                if let Some(span @ 2..) = Fields::new(write, "a write").count("span")? {
                    unsent.transactions.push(number..number + span);
                }
                let (name, id) = subject(write);
                let writes = Scan::new(BASES, outbox::numbered(&outbox::document_key(name, id), 0..u64::MAX), false);
                if writes.first_key(view).await?.is_some_and(|first| outbox::number_ending(&first) == number) {
                    unsent.documents.push(DocBuf::build(|document| _ = document.field("c", name).field("id", id)));
                }
                view.pace(4).await?;
            }
        }
        Ok(unsent)
    }

    fn is_in_transaction(&self, number: &u64) -> bool {
        let next = self.transactions.partition_point(|numbers| numbers.end <= *number);
        self.transactions.get(next).is_some_and(|numbers| numbers.contains(number))
    }
}

/// What becomes of a document's unsent writes.
#[derive(PartialEq, Eq)]
pub enum Plan {
    /// They mean the same in the new shape.
    Keep,
    /// The last becomes the step from the migrated base to the migrated document, and the others do nothing. If the
    /// server has applied some of them already, it rejects that step.
    Convert,
    /// They name the shape that they were made for, and a server that has left it behind rejects them.
    Mark,
}

/// A version of a document before and after the migration.
type Migrated = [Option<DocBuf>; 2];

/// A document with unsent writes.
pub struct Edited {
    pub key: Vec<u8>,
    pub numbers: Vec<u64>,
    pub base: Migrated,
    /// With the writes.
    pub shown: Migrated,
}

impl Edited {
    /// `may_have_moved` says that the migration has carried unsent work into other documents.
    pub async fn plan(&self, view: &View, unsent: &Unsent, is_versioned: bool, may_have_moved: bool) -> Result<Plan> {
        let Edited { key, numbers, base, shown } = self;
        let is_untouched = base[0] == base[1] && shown[0] == shown[1];
        let is_rebased = pending::is_rebased(view, key).await?;
        if may_have_moved && self.has_migrated_edit() {
            // Those other documents are the server's to migrate, so the edit would be lost with the next snapshot.
            return Ok(Plan::Mark);
        } else if (is_untouched || !is_rebased)
            && is_alike(&pending::replayed(view, base[1].clone(), numbers).await?, &shown[1])
            && self.are_unaffected(view, is_rebased).await?
        {
            return Ok(Plan::Keep);
        } else if is_rebased || base[1].is_none() && shown[1].is_none() {
            // Converted, they would overwrite what a pull brought without leaving a conflict, or do nothing although
            // the server may have applied their insert.
            return Ok(Plan::Mark);
        }
        let was_deleted = |[before, after]: &Migrated| before.is_some() && after.is_none();
        // Moving a write's effect out of its transaction would let the rest of that go through without it.
        let splits_transaction = numbers[..numbers.len() - 1].iter().any(|number| unsent.is_in_transaction(number));
        // Later writes must still fall with an insert, which they would not with a replacement.
        let may_convert = base[0].is_none() || (is_versioned && !has_insert(view, numbers).await?);
        let is_convertible = may_convert && !(splits_transaction || was_deleted(base) || was_deleted(shown));
        Ok(if is_convertible { Plan::Convert } else { Plan::Mark })
    }

    /// Whether the migration has changed a field that the writes had changed.
    fn has_migrated_edit(&self) -> bool {
        let [before, after] = &self.shown;
        borrowed(before).into_iter().flatten().any(|field| {
            let value = Some((field.kind, field.payload()));
            value != value_in(&self.base[0], field.name) && value != value_in(after, field.name)
        })
    }

    /// Whether each write, and not only their sum, stays clear of the migration. The server may take one and reject
    /// the next.
    async fn are_unaffected(&self, view: &View, is_rebased: bool) -> Result<bool> {
        let (Edited { numbers, base, shown, .. }, context) = (self, Context::new(view.host().clone()));
        let is_changed =
            |name: &str| [base, shown].iter().any(|[before, after]| value_in(before, name) != value_in(after, name));
        // Of a field that neither version has, nothing is known.
        let is_spared = |path: &str| {
            let name = path.split('.').next().unwrap_or(path);
            !is_changed(name)
                && [&base[0], &shown[0]].iter().any(|doc| borrowed(doc).is_some_and(|it| it.get(name).is_some()))
        };
        for number in numbers {
            let write = outbox::entry_or_blank(view, *number).await?;
            let part = |name| write.as_doc().get(name)?.as_doc();
            let whole = part("insert").or(part("replace"));
            let paths = part("update").into_iter().flatten().filter_map(|operator| operator.children()).flatten();
            // The result shows what the last write does, unless a pull has brought a version that it does not apply to.
            let is_safe = (Some(number) == numbers.last() && !is_rebased)
                || (paths.chain(whole.into_iter().flatten()).all(|field| is_spared(field.name))
                    && (whole.is_none() || (base[0] == base[1] && shown[0] == shown[1])));
            let filter = Filter::compile(part("filter").unwrap_or(Doc::EMPTY), &context)?;
            if !is_safe || filter.reads().fields.iter().any(|name| is_changed(name)) {
                return Ok(false);
            }
            view.pace(4).await?;
        }
        Ok(true)
    }

    /// See [`Plan::Convert`].
    pub async fn convert(&self, draft: &mut Draft) -> Result<()> {
        let (numbers, base, result) = (&self.numbers, borrowed(&self.base[1]), borrowed(&self.shown[1]));
        for number in numbers {
            let details = |write: &mut Writer| {
                match (Some(number) == numbers.last(), base, result) {
                    (false, ..) | (_, None, None) => write.field("skip", true),
                    // The server may have it already, from the same device or from its own migration.
                    (_, None, Some(doc)) => write.field("insert", doc).field("adopt", true),
                    (_, Some(base), Some(doc)) => write.field("replace", doc).field("base", base),
                    (_, Some(base), None) => write.field("delete", true).field("base", base),
                };
                base.into_iter().for_each(|base| _ = write.field("saw", outbox::digest(base)));
                write.field("converted", numbers[0]);
            };
            let write = outbox::entry_or_blank(draft, *number).await?;
            outbox::rewrite(draft, *number, write.as_doc(), &details).await?;
            draft.pace(4).await?;
        }
        Ok(())
    }
}

fn value_in<'a>(doc: &'a Option<DocBuf>, name: &str) -> Option<(Type, &'a [u8])> {
    borrowed(doc)?.element(name).map(|field| (field.kind, field.payload()))
}

/// Equal but for the order of fields, which depends on whether a write or the migration added its own first.
pub fn is_alike(a: &Option<DocBuf>, b: &Option<DocBuf>) -> bool {
    fn has_same_fields(a: Doc, b: Doc) -> bool {
        let others: FxHashMap<_, _> = b.iter().map(|field| (field.name, field)).collect();
        a.iter().count() == others.len()
            && a.iter().all(|field| {
                others.get(field.name).filter(|other| other.kind == field.kind).is_some_and(|other| {
                    let children = field.children().zip(other.children());
                    field.payload() == other.payload() || children.is_some_and(|(a, b)| has_same_fields(a, b))
                })
            })
    }
    a == b || borrowed(a).zip(borrowed(b)).is_some_and(|(a, b)| has_same_fields(a, b))
}
