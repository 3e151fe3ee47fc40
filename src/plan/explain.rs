//! A plan in the server's words: stages, each with the stage that feeds it.

use super::Rows;
use super::choose::{Access, IndexScan};
use crate::value::{DocBuf, Writer};

fn stage(name: &str, input: Option<DocBuf>, details: &dyn Fn(&mut Writer)) -> DocBuf {
    DocBuf::build(|stage| {
        details(stage.field("stage", name));
        if let Some(input) = &input {
            stage.field("inputStage", input.as_doc());
        }
    })
}

fn direction(backward: bool) -> &'static str {
    if backward { "backward" } else { "forward" }
}

impl Rows {
    /// The `winningPlan` of `explain`.
    pub fn describe(&self) -> DocBuf {
        let mut plan = match &self.plan.access {
            Access::Collection { backward } => {
                stage("COLLSCAN", None, &|scan| _ = scan.field("direction", direction(*backward)))
            }
            Access::Ranked(index, name) => stage(name, None, &|stage| {
                let index = &self.collection.indexes[*index];
                stage.field("keyPattern", index.key()).field("indexName", index.name.as_str());
            }),
            Access::Indexes(scans) => {
                let input = match &scans[..] {
                    [] => stage("EOF", None, &|_| {}),
                    [only] => self.describe_scan(only),
                    _ => stage("OR", None, &|or| {
                        or.begin_array("inputStages");
                        scans.iter().for_each(|scan| _ = or.item(self.describe_scan(scan).as_doc()));
                        or.end();
                    }),
                };
                stage("FETCH", Some(input), &|fetch| _ = fetch.field("filtered", !self.plan.residual.is_always()))
            }
        };
        if let Some(sort) = self.query.sort.as_ref().filter(|_| !self.plan.is_sorted) {
            plan = stage("SORT", Some(plan), &|stage| {
                stage.begin_doc("sortPattern");
                for (path, descending) in &sort.fields {
                    stage.field(path.as_str(), if *descending { -1 } else { 1 });
                }
                stage.end();
            });
        }
        if self.query.skip > 0 {
            plan = stage("SKIP", Some(plan), &|skip| _ = skip.field("skipAmount", self.query.skip));
        }
        if let Some(limit) = self.query.limit {
            plan = stage("LIMIT", Some(plan), &|stage| _ = stage.field("limitAmount", limit));
        }
        plan
    }

    fn describe_scan(&self, scan: &IndexScan) -> DocBuf {
        let index = &self.collection.indexes[scan.index];
        stage("IXSCAN", None, &|stage| {
            stage.field("keyPattern", index.key()).field("indexName", index.name.as_str());
            stage.field("isMultiKey", index.multikey != 0).field("isUnique", index.unique);
            stage.field("isSparse", index.sparse).field("isPartial", index.partial.is_some());
            stage.field("direction", direction(scan.backward)).field("ranges", scan.ranges.len());
            stage.begin_array("boundedFields");
            index.pattern.fields.iter().take(scan.constrained).for_each(|field| _ = stage.item(field.path.as_str()));
            stage.end();
        })
    }

    /// The `planSummary` of the profiler, such as `IXSCAN { total: 1 }`.
    pub fn summary(&self) -> String {
        if let Access::Collection { .. } = self.plan.access {
            return "COLLSCAN".into();
        }
        let used = self.used_indexes().map(|index| format!("IXSCAN {}", index.key()));
        if self.used_indexes().next().is_none() { "EOF".into() } else { used.collect::<Vec<_>>().join(", ") }
    }

    pub fn used_indexes(&self) -> impl Iterator<Item = &crate::catalog::Index> {
        let indexes = self.collection.indexes.iter().enumerate();
        indexes.filter(|(position, _)| self.plan.access.indexes().any(|used| used == *position)).map(|(_, index)| index)
    }
}
