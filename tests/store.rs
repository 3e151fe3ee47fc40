//! The store against a plain map: seeded edits, scans, reopening and two tabs, through a tiny cache.

mod support;

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use satcheldb::error::Code;
use satcheldb::host::Host;
use satcheldb::native::{SimulatedHost, SimulatedTabs};
use satcheldb::store::{
    Draft, Freshness, KeyRange, MemoryBackend, Outcome, Record, Scan, Sharing, Store, TreeId, View,
};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

const TREES: [TreeId; 2] = [TreeId(2), TreeId::MIRRORED];

fn open(host: &Rc<SimulatedHost>, backend: &Rc<MemoryBackend>, cache_bytes: usize) -> Rc<Store> {
    Store::new(host.clone(), backend.clone(), Sharing::With(SimulatedTabs::unconnected()), cache_bytes)
}

/// Long shared prefixes make long separators, and so deep trees from few keys.
fn random_key(rng: &mut Rng, prefix: usize) -> Vec<u8> {
    [vec![7; prefix], rng.u16(..2000).to_be_bytes().to_vec(), vec![0; rng.usize(..2)]].concat()
}

fn random_value(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u32(..400) {
        0 => rng.usize(50_000..200_000),
        1..40 => rng.usize(..5000),
        _ => rng.usize(..100),
    };
    let mut value = vec![rng.u8(..); len];
    rng.fill(&mut value[..len / 2]);
    value
}

async fn edit(draft: &mut Draft, models: &mut [Model; 2], rng: &mut Rng, prefix: usize) {
    let deleting = [10, 50, 95][rng.usize(..3)];
    for _ in 0..[1, 20, 900][rng.usize(..3)] {
        let (which, key) = (rng.usize(..2), random_key(rng, prefix));
        if rng.u32(..100) < deleting {
            let key =
                models[which].range(key.clone()..).next().filter(|_| rng.u8(..8) > 0).map_or(key, |e| e.0.clone());
            assert_eq!(draft.delete(TREES[which], &key).await.unwrap(), models[which].remove(&key).is_some());
        } else if let Some((key, value)) = models[which].range_mut(key.clone()..).next().filter(|_| rng.u8(..3) == 0) {
            let at = rng.usize(..=value.len());
            value.splice(at..value.len().min(at + rng.usize(..3)), [rng.u8(..)]);
            draft.replace(TREES[which], key, value).await.unwrap();
        } else {
            let value = random_value(rng);
            draft.put(TREES[which], &key, &value).await.unwrap();
            models[which].insert(key, value);
        }
        draft.pace(8).await.unwrap();
    }
}

async fn check(view: &View, tree: TreeId, model: &Model, rng: &mut Rng, prefix: usize) {
    assert_eq!(view.count(tree), model.len() as u64);
    assert_eq!(view.bytes(tree), model.iter().map(|(key, value)| (key.len() + value.len()) as u64).sum::<u64>());
    let key = random_key(rng, prefix);
    assert!(view.get(tree, &key).await.unwrap().as_ref().map(|entry| entry.value()) == model.get(&key).map(|v| &v[..]));
    let rank = rng.usize(..=model.len());
    assert!(view.key_at(tree, rank as u64).await.unwrap().as_ref() == model.keys().nth(rank));

    let range =
        if rng.bool() { KeyRange::default() } else { KeyRange { start: key, end: Some(random_key(rng, prefix)) } };
    let inside = |key: &Vec<u8>| *key >= range.start && range.end.as_ref().is_none_or(|end| key < end);
    let mut expected: Vec<_> =
        model.iter().filter(|(key, _)| inside(key)).map(|(k, v)| (k.clone(), v.clone())).collect();
    assert_eq!(view.count_range(tree, &range).await.unwrap(), expected.len() as u64);
    let backward = rng.bool();
    if backward {
        expected.reverse();
    }
    let (mut scan, mut found) = (Scan::new(tree, range, backward), Vec::new());
    while let Some(run) = scan.peek(view).await.unwrap() {
        let taken = rng.usize(..=2 * run.len()).min(run.len());
        found.extend(run.entries().take(taken).map(|(key, value)| (key.to_vec(), value.to_vec())));
        scan.pass(&run, taken);
    }
    assert!(found == expected);
}

fn page_keys(backend: &MemoryBackend) -> Vec<Vec<u8>> {
    backend.records.borrow().keys().filter(|key| key[0] == 0x30).cloned().collect()
}

#[test]
fn agrees_with_a_map_through_reopening_and_a_tiny_cache() {
    for seed in 0..12 {
        let (host, backend, mut rng) = (SimulatedHost::new(seed), Rc::default(), Rng::with_seed(seed));
        let (cache_bytes, prefix) = ([1, 400_000, 64 << 20][seed as usize % 3], [0, 6000][seed as usize % 2]);
        let mut tabs = [open(&host, &backend, cache_bytes), open(&host, &backend, cache_bytes)];
        let mut models = [Model::new(), Model::new()];
        host.run(async {
            for _ in 0..40 {
                let store = tabs[rng.usize(..2)].clone();
                let (before, mut edited) = (store.view(Freshness::Latest).await.unwrap(), models.clone());
                let mut draft = store.begin().await.unwrap();
                edit(&mut draft, &mut edited, &mut rng, prefix).await;
                if rng.u8(..6) == 0 {
                    store.discard(draft).await;
                    edited = models.clone();
                } else {
                    assert_eq!(store.commit(draft).await.unwrap(), Outcome::Won);
                }
                store.end_turn();
                store.maintain(rng.u8(..4) == 0).await.unwrap();
                check(&before, TREES[0], &models[0], &mut rng, prefix).await;
                models = edited;

                let other = rng.usize(..2);
                if rng.u8(..4) == 0 {
                    tabs[other] = open(&host, &backend, cache_bytes);
                }
                let view = tabs[other].view(Freshness::Latest).await.unwrap();
                for (tree, model) in TREES.iter().zip(&models) {
                    check(&view, *tree, model, &mut rng, prefix).await;
                }
            }

            let mut draft = tabs[0].begin().await.unwrap();
            for (tree, model) in TREES.iter().zip(&models) {
                for key in model.keys() {
                    assert!(draft.delete(*tree, key).await.unwrap());
                }
            }
            tabs[0].commit(draft).await.unwrap();
            tabs[0].checkpoint(true).await.unwrap();
            tabs[0].collect(0).await.unwrap();
            assert_eq!(page_keys(&backend).len(), 0, "seed {seed}");
        });
    }
}

async fn put(store: &Store, key: &[u8], value: &[u8]) {
    let mut draft = store.begin().await.unwrap();
    draft.put(TREES[0], key, value).await.unwrap();
    assert_eq!(store.commit(draft).await.unwrap(), Outcome::Won);
    store.end_turn();
}

#[test]
fn a_tab_that_slept_through_a_checkpoint_loses_its_commit() {
    let (host, backend) = (SimulatedHost::new(1), Rc::default());
    let (sleeper, other) = (open(&host, &backend, 1 << 20), open(&host, &backend, 1 << 20));
    host.run(async {
        put(&sleeper, b"key", b"first").await;
        let mut stale = sleeper.begin().await.unwrap();
        stale.put(TREES[0], b"key", b"stale").await.unwrap();
        put(&other, b"key", b"second").await;
        other.checkpoint(true).await.unwrap();

        assert_eq!(sleeper.commit(stale).await.unwrap(), Outcome::Lost);
        for store in [sleeper, open(&host, &backend, 1 << 20)] {
            let view = store.view(Freshness::Latest).await.unwrap();
            assert_eq!(view.get(TREES[0], b"key").await.unwrap().unwrap().value(), b"second");
        }
    });
}

#[test]
fn pages_of_a_tab_that_died_before_its_commit_are_deleted() {
    let (host, backend, mut rng) = (SimulatedHost::new(1), Rc::default(), Rng::with_seed(1));
    let (dying, other) = (open(&host, &backend, 1), open(&host, &backend, 1));
    host.run(async {
        let mut draft = dying.begin().await.unwrap();
        for _ in 0..2000 {
            draft.put(TREES[0], &random_key(&mut rng, 0), &random_value(&mut rng)).await.unwrap();
            draft.pace(1).await.unwrap();
        }
        other.collect(0).await.unwrap();
        assert!(page_keys(&backend).len() > 10, "a batch that may yet commit is kept");
        drop(draft);
        put(&other, b"key", b"value").await;
        other.collect(0).await.unwrap();
        assert_eq!(page_keys(&backend).len(), 0);
    });
}

#[test]
fn a_damaged_or_missing_page_is_reported_and_the_rest_is_readable() {
    for remove in [false, true] {
        let (host, backend) = (SimulatedHost::new(1), Rc::default());
        host.run(async {
            let store = open(&host, &backend, 1 << 20);
            put(&store, b"a", &[1; 50_000]).await;
            put(&store, b"b", &[2; 50_000]).await;
            store.checkpoint(true).await.unwrap();
            // The leaf of "a".
            let key = page_keys(&backend).remove(0);
            let Some(Record::Bytes(mut bytes)) = backend.records.borrow_mut().remove(&key) else { panic!() };
            if !remove {
                bytes[20] ^= 1;
                backend.records.borrow_mut().insert(key, Record::Bytes(bytes));
            }

            let store = open(&host, &backend, 1 << 20);
            let view = store.view(Freshness::Latest).await.unwrap();
            let error = view.get(TREES[0], b"a").await.err().unwrap();
            assert_eq!(error.code(), Code::DataCorruption);
            assert_eq!(view.get(TREES[0], b"b").await.unwrap().unwrap().value(), [2; 50_000]);
        });
    }
}

#[test]
fn pages_that_a_dead_batch_adds_while_it_is_collected_are_deleted_later() {
    let disk = support::disk::Disk::new(1);
    let open = || Store::new(disk.host.clone(), disk.connection(), Sharing::With(SimulatedTabs::unconnected()), 1);
    let (dying, other) = (open(), open());
    disk.host.run(async {
        for delay in 0..24 {
            let mut draft = dying.begin().await.unwrap();
            let mut spill = async |tree| {
                draft.put(tree, b"key", b"value").await.unwrap();
                draft.pace(1000).await.unwrap();
            };
            spill(TreeId(3)).await;
            put(&other, b"key", &[delay]).await;
            let spill_again = async {
                disk.host.sleep(f64::from(delay / 3)).await;
                spill(TreeId(4)).await
            };
            futures_util::future::join(other.collect(0), spill_again).await.0.unwrap();
            other.collect(0).await.unwrap();
            assert_eq!(page_keys(&disk.memory).len(), 0);
        }
    });
}

#[test]
fn small_patches_of_a_large_value_bring_on_a_checkpoint() {
    let (host, backend) = (SimulatedHost::new(1), Rc::new(MemoryBackend::default()));
    let (store, mut value) = (open(&host, &backend, 64 << 20), vec![0; 4 << 20]);
    host.run(async {
        put(&store, b"k", &value).await;
        for round in 1..=70 {
            value[0] = round;
            let mut draft = store.begin().await.unwrap();
            draft.replace(TREES[0], b"k", &value).await.unwrap();
            store.commit(draft).await.unwrap();
            store.end_turn();
            store.maintain(false).await.unwrap();
        }
    });
    assert!(backend.records.borrow().keys().filter(|key| key[0] == 0x10).count() < 10);
}
