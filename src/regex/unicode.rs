//! Unicode 14's properties and cases, read from the tables that `build.rs` makes. Numbers in them are LEB128.

use std::sync::LazyLock;

use super::set::CharSet;

/// A line for each property, with its names in lower case. A script has two: `=` for its own characters, and then its
/// names, for those and the characters that it shares with other scripts.
const NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/property_names"));

/// A record for each line of [`NAMES`], after its length in bytes. It lists earlier records by their distance, then a
/// zero, then the gaps between boundaries. The property is the symmetric difference of all those sets.
const SETS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/property_sets"));

/// Each character that has another case, in order, with the next of its cases. Following them leads round in a cycle.
static CASES: LazyLock<Vec<(u32, u32)>> = LazyLock::new(|| {
    // Each is stored as the gap from the character before, and the bits in which the next case differs.
    let mut packed: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/cases"));
    let (mut cases, mut char) = (Vec::new(), 0);
    while !packed.is_empty() {
        char += take_number(&mut packed);
        cases.push((char, char ^ take_number(&mut packed)));
    }
    cases
});

fn take_number(bytes: &mut &[u8]) -> u32 {
    let (mut number, mut shift) = (0, 0);
    while let Some(&byte) = bytes.split_off_first() {
        number |= u32::from(byte & 0x7F) << shift;
        shift += 7;
        if byte < 0x80 {
            break;
        }
    }
    number
}

/// The characters of a property. `name` is in lower case, without spaces, hyphens and underscores.
pub fn property(name: &str) -> Option<CharSet> {
    let lines: Vec<&str> = NAMES.split('\n').collect();
    let find = |name: &str| lines.iter().position(|line| line.split(' ').any(|known| known == name && known != "="));
    let script = |name: &str| find(name).filter(|&line| line > 0 && lines[line - 1] == "=");
    let line = match name.split_once([':', '=']) {
        None => find(name)?,
        Some(("sc" | "script", name)) => script(name)? - 1,
        Some(("scx" | "scriptextensions", name)) => script(name)?,
        Some(("gc" | "generalcategory", name)) => find(&format!("gc={name}"))?,
        Some(_) => return None,
    };
    let mut set = CharSet::default();
    toggle_record(line, &mut set);
    Some(set)
}

fn toggle_record(line: usize, set: &mut CharSet) {
    let (mut rest, mut record) = (SETS, SETS);
    for _ in 0..=line {
        let length = take_number(&mut rest);
        (record, rest) = rest.split_at(length as usize);
    }
    while let distance @ 1.. = take_number(&mut record) {
        toggle_record(line - distance as usize, set);
    }
    let mut boundary = 0;
    while !record.is_empty() {
        boundary += take_number(&mut record);
        set.toggle_from(boundary);
    }
}

/// The characters from `first` to `last` that have other cases.
pub fn cased_between(first: u32, last: u32) -> impl Iterator<Item = u32> {
    let start = CASES.partition_point(|&(char, _)| char < first);
    CASES[start..].iter().map(|&(char, _)| char).take_while(move |&char| char <= last)
}

/// The characters that differ from this one only in case. For `k` they are `K` and the Kelvin sign.
pub fn other_cases(char: u32) -> impl Iterator<Item = u32> {
    let mut case = char;
    std::iter::from_fn(move || {
        case = CASES[CASES.binary_search_by_key(&case, |&(char, _)| char).ok()?].1;
        (case != char).then_some(case)
    })
}
