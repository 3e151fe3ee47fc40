//! One seed through the command door: a case's data, perhaps mutated, then many mutations of its commands.

use std::rc::Rc;

use bson::{Document, doc};
use fastrand::Rng;

use crate::corpus::CORPUS;
use crate::mutate::{self, pick};
use crate::{Target, on_large_stack};

const COMMANDS_PER_SEED: usize = 24;

pub fn fuzz(rng: &mut Rng) {
    let commands = on_large_stack(|| script(rng));
    let target = Target::new(rng.u64(..), Rc::default(), *pick(rng, &[1, 64 << 20]));
    for command in commands {
        let cursor =
            target.run(command).as_doc().get("cursor").and_then(|cursor| cursor.as_doc()?.get("id")?.as_number());
        if let Some(id @ 1..) = cursor.and_then(|id| id.to_exact_i64()).filter(|_| rng.bool()) {
            target.run(doc! { "getMore": id, "collection": "c", "maxTimeMS": 1000 }.to_vec().unwrap());
        }
    }
    target.validate();
}

fn script(rng: &mut Rng) -> Vec<Vec<u8>> {
    let area = pick(rng, &CORPUS.cases);
    let (case, mut script) = (pick(rng, area), Vec::new());
    let setup_mutations = *pick(rng, &[0, 0, 8]);
    script.extend(case.setup.iter().map(|command| mutate::command(rng, command, setup_mutations)));
    if rng.u8(..4) == 0 {
        script.push(doc! { "startWatch": 1 }.to_vec().unwrap());
    }
    let collection = case.setup.first().and_then(|command| command.values().next());
    if rng.u8(..8) == 0 {
        script.push(doc! { "setSynced": true, "collections": [collection] }.to_vec().unwrap());
    }
    let in_transactions = rng.u8(..8) == 0;
    for (position, step) in case.steps.iter().cycle().take(COMMANDS_PER_SEED).enumerate() {
        let mut step = step.clone();
        if rng.u8(..6) == 0 {
            // Another case's command, on this case's data.
            let area = pick(rng, &CORPUS.cases);
            step = pick(rng, area).steps.first().cloned().unwrap_or_else(Document::new);
            step.iter_mut().zip(collection).for_each(|((_, name), ours)| *name = ours.clone());
        }
        if let Ok(pipeline) = step.get_array_mut("pipeline") {
            // Stages that no case has together.
            for _ in 0..rng.usize(..3) {
                let stages = pick(rng, &CORPUS.values["pipeline"]).as_array().cloned().unwrap_or_default();
                let at = rng.usize(..=pipeline.len());
                pipeline.splice(at..at, stages);
            }
        }
        if in_transactions {
            // Short ones, since an error ends a transaction.
            let session = doc! { "lsid": { "id": 1 }, "txnNumber": position as i32 / 3 };
            step = if position % 3 == 2 {
                doc! { "commitTransaction": 1 }
            } else {
                step
            };
            step.extend(
                session.into_iter().chain((position % 3 == 0).then(|| ("startTransaction".into(), true.into()))),
            );
        }
        let mut command = mutate::command(rng, &step, if in_transactions { 1 } else { 3 });
        if rng.u8(..8) == 0 {
            // All but the time limit, which is the last 16 bytes.
            let limit = command.split_off(command.len() - 16);
            mutate::bytes(rng, &mut command);
            command.extend(limit);
        }
        script.push(command);
    }
    script
}
