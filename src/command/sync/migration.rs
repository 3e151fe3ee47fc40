//! What a migration means for synced collections. The server owns the shape of its documents.
//!
//! A migration's writes do not enter the outbox. Before its commit, [`reconcile_migration`] looks at what it changed:
//!
//! | Document | The server records a version | It records none |
//! |---|---|---|
//! | Confirmed | Stays migrated, until a snapshot brings the server's | Is put back |
//! | Made by the migration | Is listed as rejected unless that snapshot brings it | Is sent |
//! | With unsent writes | The writes are kept, converted or marked; see [`Plan`] | The same, but only inserts are converted |
//!
//! Converting a write needs the document's base in the new shape. So where there are such writes, the migration first
//! runs as a rehearsal, on the documents without them, and is aborted.

use std::cell::{RefCell, RefMut};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pending::{self, borrowed, has_insert};
use super::replica::{Replica, find, id_of};
use super::{forget_checkpoint, stored_state};
use crate::bail;
use crate::catalog::outbox::{self, subject};
use crate::catalog::{BASES, Collection, OUTBOX, Record, STALE, Schema};
use crate::command::call::Call;
use crate::context::Context;
use crate::error::Result;
use crate::query::Filter;
use crate::store::{Draft, Scan, View};
use crate::value::{Doc, DocBuf, Fields, Value, Writer};

/// What is known of the migration that is running.
#[derive(Default)]
pub struct Migrating(RefCell<Findings>);

#[derive(Default)]
struct Findings {
    claim: i64,
    /// The collections and buckets that its commands have named.
    named: FxHashSet<String>,
    /// As its rehearsal left them, by document key.
    bases: Bases,
}

impl Migrating {
    fn findings(&self, claim: i64) -> RefMut<'_, Findings> {
        let mut findings = self.0.borrow_mut();
        if findings.claim != claim {
            *findings = Findings { claim, ..Findings::default() };
        }
        findings
    }

    /// Call this for each command of a migration.
    pub fn note(&self, call: &Call) {
        if let (Ok(Some(claim)), Ok(name)) = (call.fields.integer("migrationClaim"), call.target()) {
            self.findings(claim).named.insert(name.into());
        }
    }
}

type Bases = FxHashMap<Vec<u8>, Option<DocBuf>>;

fn claim(call: &Call) -> Result<i64> {
    if !call.is_in_transaction() {
        bail!(IllegalOperation, "{} can run only in a migration", call.name);
    }
    call.allow(&[])?.need("migrationClaim", Fields::integer)
}

/// The outbox, as far as a migration needs it.
#[derive(Default)]
struct Unsent {
    /// `{ c, id }` of each document with writes.
    documents: Vec<DocBuf>,
    /// In order.
    transactions: Vec<Range<u64>>,
}

impl Unsent {
    async fn read(view: &View) -> Result<Unsent> {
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

/// Takes the unsent writes off their documents. Says how many of those the server had, and so need a rehearsal.
pub async fn begin_rehearsal(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (_, mut bases, mut reply) = (claim(call)?, 0, Writer::new());
    for document in Unsent::read(draft).await?.documents {
        let (name, id) = subject(document.as_doc());
        let Some(mut replica) = Replica::open(call, draft, name).await? else { continue };
        let base = pending::base(replica.writer.draft, &replica.key(id)).await?.flatten();
        bases += u64::from(base.is_some());
        replica.store(id, borrowed(&base)).await?;
    }
    reply.field("n", bases);
    Ok(reply)
}

pub async fn end_rehearsal(call: &Call<'_>, view: &View) -> Result<Writer> {
    let (claim, mut bases) = (claim(call)?, Bases::default());
    for document in Unsent::read(view).await?.documents {
        let (name, id) = subject(document.as_doc());
        let key = outbox::document_key(name, id);
        if let (Some(Some(_)), Some(collection)) =
            (pending::base(view, &key).await?, call.collection(view, name).await?)
        {
            bases.insert(key, stored(view, &collection, id).await?);
        }
    }
    call.engine.migrating.findings(claim).bases = bases;
    Ok(Writer::new())
}

async fn stored(view: &View, collection: &Collection, id: Value<'_>) -> Result<Option<DocBuf>> {
    Ok(find(view, collection, id).await?.map(|(_, found)| found.doc))
}

/// The last command of a migration. Says how many confirmed documents were `leftAlone`.
pub async fn reconcile_migration(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (claim, original, state) = (claim(call)?, draft.original(), stored_state(draft).await?);
    let Findings { named, bases, .. } = std::mem::take(&mut *call.engine.migrating.findings(claim));
    let mut job = Reconciliation {
        is_versioned: state.as_doc().get("serverVersion").is_some_and(|version| version.as_number().is_some()),
        shape: Schema::of(&original).await?.version,
        named,
        bases,
        unsent: Unsent::read(draft).await?,
        left_alone: 0,
        original,
    };
    for document in std::mem::take(&mut job.unsent.documents) {
        let (name, id) = subject(document.as_doc());
        if let Some(mut replica) = Replica::open(call, draft, name).await? {
            job.reconcile_unsent(&mut replica, id).await?;
        }
    }
    // In the order of their names, so a bucket's chunks are sent ahead of its files.
    for collection in call.engine.catalog.all(&job.original).await?.iter().filter(|it| it.is_synced) {
        if let Some(mut replica) = Replica::open(call, draft, &collection.name).await? {
            job.reconcile_others(&mut replica, collection).await?;
        }
    }
    if job.is_versioned {
        forget_checkpoint(draft).await?;
    }
    let mut reply = Writer::new();
    reply.field("leftAlone", job.left_alone);
    Ok(reply)
}

/// What becomes of a document's unsent writes.
#[derive(PartialEq, Eq)]
enum Plan {
    /// They mean the same in the new shape.
    Keep,
    /// The last becomes the step from the migrated base to the migrated document, and the others do nothing. If the
    /// server has applied some of them already, it finds another base and rejects that step.
    Convert,
    /// They name the shape that they were made for, and a server that has left it behind rejects them.
    Mark,
}

struct Reconciliation {
    original: View,
    is_versioned: bool,
    /// The version before the migration.
    shape: i64,
    named: FxHashSet<String>,
    bases: Bases,
    unsent: Unsent,
    left_alone: u64,
}

/// A version of a document before and after the migration.
type Migrated = [Option<DocBuf>; 2];

impl Reconciliation {
    async fn reconcile_unsent(&mut self, replica: &mut Replica<'_>, id: Value<'_>) -> Result<()> {
        let (key, draft) = (replica.key(id), &mut *replica.writer.draft);
        let Some(before) = replica.call.collection(&self.original, &replica.writer.collection.name).await? else {
            return Ok(());
        };
        let (numbers, old_base) = (pending::numbers(draft, &key).await?, pending::base(draft, &key).await?.flatten());
        let shown = [stored(&self.original, &before, id).await?, stored(draft, &replica.writer.collection, id).await?];
        let bucket = before.name.strip_suffix(".files").or(before.name.strip_suffix(".chunks"));
        if shown[0] == shown[1] && !bucket.into_iter().chain([&*before.name]).any(|name| self.named.contains(name)) {
            return Ok(());
        }
        let rehearsed = self.bases.remove(&key);
        let is_known = old_base.is_none() || rehearsed.is_some();
        let base = [old_base.clone(), rehearsed.unwrap_or(old_base)];
        // The migration has not seen a document that had expired or was evicted, so it says nothing about its writes.
        let unexpired = before.unexpired(&self.original, replica.call.context.now).await?;
        let was_seen = is_alike(&pending::replayed(draft, base[0].clone(), &numbers).await?, &shown[0])
            && unexpired.zip(borrowed(&shown[0])).is_none_or(|(filter, doc)| filter.matches(doc).unwrap_or(false));
        let plan = match was_seen && (is_known || (shown[0].is_some() && shown[0] == shown[1])) {
            true => self.plan(draft, &key, &numbers, &base, &shown).await?,
            false => Plan::Mark,
        };
        match plan {
            Plan::Keep => {}
            Plan::Convert => convert(draft, &numbers, borrowed(&base[1]), borrowed(&shown[1])).await?,
            Plan::Mark => {
                for number in &numbers {
                    outbox::annotate(draft, *number, "shape", self.shape.into()).await?;
                    draft.pace(4).await?;
                }
            }
        }
        outbox::seal(draft, &key, u64::MAX).await?;
        if !self.is_versioned && plan != Plan::Convert {
            self.left_alone += u64::from(shown[0] != shown[1]);
            return replica.store(id, borrowed(&shown[0])).await;
        } else if plan == Plan::Mark {
            pending::start_branch(draft, &key, &numbers, shown[1].clone()).await?;
        }
        pending::set_base(draft, &key, borrowed(&base[1])).await
    }

    async fn plan(&self, view: &View, key: &[u8], numbers: &[u64], base: &Migrated, shown: &Migrated) -> Result<Plan> {
        let is_untouched = base[0] == base[1] && shown[0] == shown[1];
        let is_rebased = pending::is_rebased(view, key).await?;
        if (is_untouched || !is_rebased)
            && is_alike(&pending::replayed(view, base[1].clone(), numbers).await?, &shown[1])
            && are_unaffected(view, numbers, base, shown, is_rebased).await?
        {
            return Ok(Plan::Keep);
        } else if is_rebased || base[1].is_none() && shown[1].is_none() {
            // Converted, they would overwrite what a pull brought without leaving a conflict, or do nothing although
            // the server may have applied their insert.
            return Ok(Plan::Mark);
        }
        let was_deleted = |[before, after]: &Migrated| before.is_some() && after.is_none();
        // Moving a write's effect out of its transaction would let the rest of that go through without it.
        let splits_transaction =
            numbers[..numbers.len() - 1].iter().any(|number| self.unsent.is_in_transaction(number));
        // Later writes must still fall with an insert, which they would not with a replacement.
        let may_convert = base[0].is_none() || (self.is_versioned && !has_insert(view, numbers).await?);
        Ok(if may_convert && !(splits_transaction || was_deleted(base) || was_deleted(shown)) {
            Plan::Convert
        } else {
            Plan::Mark
        })
    }

    /// The documents without unsent writes. `before` is their collection as the migration found it.
    async fn reconcile_others(&mut self, replica: &mut Replica<'_>, before: &Collection) -> Result<()> {
        let mut ids = Writer::array();
        let mut note = |record: &[u8]| {
            ids.item(id_of(Record::read(record).doc));
            true
        };
        replica.writer.draft.diff(&self.original, before.tree, &mut note).await?;
        let ids = ids.finish();
        // The two versions of an updated document come one after the other.
        let mut previous = None;
        for id in ids.as_doc().values().filter(|id| previous.replace(*id).is_none_or(|it| !it.is_identical(id))) {
            let (key, draft) = (replica.key(id), &mut *replica.writer.draft);
            draft.pace(4).await?;
            if pending::base(draft, &key).await?.is_some() {
                continue;
            }
            match (stored(&self.original, before, id).await?, self.is_versioned) {
                (Some(_), true) => {}
                (Some(confirmed), false) => {
                    self.left_alone += 1;
                    replica.store(id, Some(confirmed.as_doc())).await?;
                }
                // Chunks come and go with their file.
                (None, true) if before.name.ends_with(".chunks") => {}
                (None, true) => {
                    let mark = DocBuf::build(|it| {
                        _ = it.field("c", before.name.as_str()).field("id", id).field("isMade", true)
                    });
                    draft.put(STALE, &key, mark.as_doc().bytes()).await?;
                }
                (None, false) => {
                    let Some((_, made)) = find(draft, &replica.writer.collection, id).await? else { continue };
                    let number = outbox::adopt(draft, &before.name, before.tree, made.record()).await?;
                    outbox::annotate(draft, number, "shape", self.shape.into()).await?;
                }
            }
        }
        Ok(())
    }
}

/// Equal but for the order of fields, which depends on whether a write or the migration added its own first.
fn is_alike(a: &Option<DocBuf>, b: &Option<DocBuf>) -> bool {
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

/// Whether each write, and not only their sum, stays clear of the migration. The server may take one and reject the next.
async fn are_unaffected(
    view: &View,
    numbers: &[u64],
    base: &Migrated,
    shown: &Migrated,
    is_rebased: bool,
) -> Result<bool> {
    let context = Context::new(view.host().clone());
    let is_changed = |name: &str| {
        [base, shown].iter().any(|versions| {
            let [before, after] =
                versions.each_ref().map(|doc| borrowed(doc)?.element(name).map(|it| (it.kind, it.payload())));
            before != after
        })
    };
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

async fn convert(draft: &mut Draft, numbers: &[u64], base: Option<Doc<'_>>, result: Option<Doc<'_>>) -> Result<()> {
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
            write.field("converted", true);
        };
        let write = outbox::entry_or_blank(draft, *number).await?;
        outbox::rewrite(draft, *number, write.as_doc(), &details).await?;
        draft.pace(4).await?;
    }
    Ok(())
}
