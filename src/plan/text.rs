//! Scores documents from the entries of a text index alone.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::choose::covers;
use super::ranked::push_ranked;
use crate::bail;
use crate::catalog::{Collection, RecordId, Special};
use crate::error::Result;
use crate::query::{Filter, Posting, TextIndex, TextQuery, sorted_order};
use crate::sorter::Sorter;
use crate::store::{KeyRange, Scan, View};

pub struct Scored {
    /// Its position in the collection's indexes.
    pub index: usize,
    definition: Rc<TextIndex>,
    text: Rc<TextQuery>,
    /// The keys of the index's leading fields.
    prefix: Vec<u8>,
    /// By insertion number. `None` until the index has been read.
    tallies: Option<FxHashMap<u64, Tally>>,
}

#[derive(Default)]
struct Tally {
    /// From the tokens before the latest.
    earlier: f64,
    /// From the latest token: the best of the words that start with it.
    latest: f64,
    /// How many tokens the document has been found under.
    tokens: usize,
}

impl Scored {
    /// `conjuncts` are the conditions that hold wherever `text` must; see [`Filter::conjuncts_beside_text`].
    pub fn new(collection: &Collection, conjuncts: &[Filter], text: Rc<TextQuery>) -> Result<Scored> {
        for (position, index) in collection.indexes.iter().enumerate().filter(|(_, index)| !index.hidden) {
            let Some(Special::Text(definition)) = &index.special else { continue };
            if !covers(index, conjuncts) {
                bail!(NoQueryExecutionPlans, "the filter must imply that of the partial text index '{}'", index.name);
            }
            text.bind(definition);
            let prefix = definition.key_prefix(conjuncts)?;
            return Ok(Scored { index: position, definition: definition.clone(), text, prefix, tallies: None });
        }
        let name = &collection.name;
        bail!(IndexNotFound, "text index required: '{name}' has none; call createIndex({{ field: \"text\" }})")
    }

    pub fn score(&self, id: RecordId) -> Option<f64> {
        self.tallies.as_ref()?.get(&id.number()).map(|tally| tally.earlier + tally.latest)
    }

    pub fn memory(&self) -> usize {
        self.tallies.as_ref().map_or(0, |tallies| tallies.capacity() * size_of::<(u64, Tally)>())
    }

    /// Every match the first time, and then nothing.
    pub async fn more(&mut self, view: &View, collection: &Collection, wanted: Option<u64>) -> Result<Option<Sorter>> {
        if self.tallies.is_some() {
            return Ok(None);
        }
        let (tallies, needed) = self.tally(view, collection).await?;
        let mut sorter = Sorter::new(wanted);
        for (&number, tally) in tallies.iter().filter(|(_, tally)| tally.tokens >= needed) {
            push_ranked(&mut sorter, !(tally.earlier + tally.latest).to_bits(), RecordId::new(number))?;
            if view.count_steps(1) {
                view.breathe().await?;
            }
        }
        self.tallies = Some(tallies);
        Ok(Some(sorter))
    }

    /// The scores, and how many tokens a match must have.
    async fn tally(&self, view: &View, collection: &Collection) -> Result<(FxHashMap<u64, Tally>, usize)> {
        let (tree, is_search) = (collection.indexes[self.index].tree, self.text.is_search());
        let lookups = self.text.bind(&self.definition);
        let (mut ranges, mut sizes) = (Vec::new(), Vec::new());
        for lookup in lookups {
            let end: &[u8] = if lookup.is_prefix { &[] } else { &[0] };
            let range = KeyRange::starting_with(&[&self.prefix, &lookup.token, end].concat());
            sizes.push(view.count_range(tree, &range).await?);
            ranges.push(range);
            view.pace(4).await?;
        }
        let (documents, mut tallies) = (collection.count(view), FxHashMap::<u64, Tally>::default());
        // `search()` needs every token, so only the documents of the rarest are candidates.
        for (round, place) in sorted_order(sizes.len(), &|a, b| sizes[a].cmp(&sizes[b])).into_iter().enumerate() {
            let admits_new = round == 0 || !is_search;
            if round == 0 {
                tallies.reserve(sizes[place].min(documents) as usize);
            } else if tallies.is_empty() && !admits_new {
                break;
            }
            let rarity = if is_search { (1.0 + documents as f64 / sizes[place].max(1) as f64).ln() } else { 1.0 };
            let (typed, mut scan) = (lookups[place].token.len(), Scan::new(tree, ranges[place].clone(), false));
            while let Some(run) = scan.next(view).await? {
                for (entry, _) in run.entries() {
                    let number = RecordId::ending(entry).number();
                    if !admits_new && tallies.get(&number).is_none_or(|tally| tally.tokens < round) {
                        continue;
                    }
                    let posting =
                        entry.get(self.prefix.len()..entry.len().saturating_sub(RecordId::LEN)).and_then(Posting::read);
                    let Some((score, length)) = posting.and_then(|p| Some((p.score(is_search)?, p.token.len()))) else {
                        continue;
                    };
                    // A word counts less the more of it is still untyped.
                    let closeness = if length == typed { 1.0 } else { 0.25 + 0.25 * typed as f64 / length as f64 };
                    let tally = tallies.entry(number).or_default();
                    if tally.tokens <= round {
                        *tally = Tally { earlier: tally.earlier + tally.latest, latest: 0.0, tokens: round + 1 };
                    }
                    tally.latest = tally.latest.max(score * rarity * closeness);
                }
                view.pace(run.len() / 2 + 1).await?;
            }
        }
        Ok((tallies, if is_search { lookups.len() } else { 1 }))
    }
}
