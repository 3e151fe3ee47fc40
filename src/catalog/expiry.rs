//! TTL indexes. A document has expired from the moment that its time is up, whether or not it is deleted yet:
//! writers delete expired documents before they start, and readers leave them out.

use super::{Collection, CollectionWriter, Index, RecordId};
use crate::context::Context;
use crate::error::Result;
use crate::query::{Filter, KeyKind};
use crate::store::{KeyRange, Scan, View};
use crate::value::{Collation, DocBuf, Value, key};

impl Index {
    fn is_descending(&self) -> bool {
        self.pattern.fields[0].kind == KeyKind::Descending
    }

    /// The entries whose key is a date no later than `latest`, earliest first.
    fn dates_until(&self, latest: i64) -> Scan {
        let mut ends = [i64::MIN, latest].map(|millis| key::of(Value::Date(millis), Collation::BINARY));
        if self.is_descending() {
            ends.reverse();
            ends.iter_mut().for_each(|end| key::invert(end));
        }
        let [start, last] = ends;
        Scan::new(self.tree, KeyRange { start, ..KeyRange::starting_with(&last) }, self.is_descending())
    }

    async fn earliest_date(&self, view: &View) -> Result<Option<i64>> {
        let Some(mut entry) = self.dates_until(i64::MAX).first_key(view).await? else { return Ok(None) };
        if self.is_descending() {
            key::invert(&mut entry);
        }
        Ok(key::read_date(&entry))
    }
}

impl Collection {
    fn ttl_indexes(&self) -> impl Iterator<Item = (&Index, i64)> {
        self.indexes.iter().filter_map(|index| Some((index, index.expire_after_millis?)))
    }

    pub fn can_expire(&self) -> bool {
        self.ttl_indexes().next().is_some()
    }

    /// When the first document expires, or did.
    pub async fn next_expiry(&self, view: &View) -> Result<Option<i64>> {
        let mut next = None;
        for (index, lifetime) in self.ttl_indexes() {
            let expiry = index.earliest_date(view).await?.map(|date| date.saturating_add(lifetime));
            next = next.into_iter().chain(expiry).min();
        }
        Ok(next)
    }

    /// A filter for the documents that have not expired by `now`, or `None` if that is all of them.
    pub async fn unexpired(&self, view: &View, now: i64) -> Result<Option<Filter>> {
        if !self.can_expire() || Box::pin(self.next_expiry(view)).await?.is_none_or(|expiry| expiry > now) {
            return Ok(None);
        }
        let (context, mut expired) = (Context::new(view.host().clone()), Vec::new());
        for (index, lifetime) in self.ttl_indexes() {
            let path = index.pattern.fields[0].path.as_str();
            let is_old = DocBuf::build(|old| _ = old.begin_doc(path).field("$lte", Value::Date(now - lifetime)).end());
            let is_old = Filter::compile(is_old.as_doc(), &context)?;
            expired.push(Filter::all(index.partial.iter().cloned().chain([is_old]).collect()));
        }
        Ok(Some(Filter::any(expired).negated()))
    }
}

impl CollectionWriter<'_> {
    pub(super) async fn delete_expired(&mut self, now: i64) -> Result<()> {
        let collection = self.collection.clone();
        for (index, lifetime) in collection.ttl_indexes() {
            let mut scan = index.dates_until(now - lifetime);
            while let Some(run) = scan.next(self.draft).await? {
                for (entry, _) in run.entries() {
                    self.delete(RecordId::ending(entry)).await?;
                }
            }
        }
        Ok(())
    }
}
