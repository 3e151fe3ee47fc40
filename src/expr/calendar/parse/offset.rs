//! A zone inside date text: an offset such as `+05:30` or `GMT-8`, or an abbreviation such as `CET`.

use super::reader::Reader;
use crate::value::is_among;

/// Seconds east of UTC, and the abbreviations that the server reads so. Where one has had several meanings, it is not
/// always today's: to the server `IST` is Israel's time, and `KST` is that of Korea in the 1950s.
#[rustfmt::skip]
const ABBREVIATIONS: &[(i32, &str)] = &[
    (-43200, "y"), (-39600, "x sst"), (-36000, "w ahst bdt hst"), (-34200, "hdt hpt hwt"), (-32400, "v ahdt akst yst"),
    (-28800, "u akdt pst ydt ypt ywt"), (-26248, "emt"), (-25200, "t mst pdt ppt pwt yddt"),
    (-21600, "s cst mdt mpt mwt pddt"), (-20173, "sjmt"), (-19776, "hmt"), (-18840, "qmt"),
    (-18000, "r cdt cpt cwt est mddt"), (-17340, "ppmt"), (-16800, "sdmt"), (-15408, "cmt"), (-14660, "ffmt"),
    (-14400, "q ast cddt edt ept ewt"), (-14309, "bmt"), (-13884, "smt"), (-13840, "amt"), (-13236, "pmt"),
    (-12600, "nst"), (-10800, "p adt apt awt eddt"), (-9052, "ndt"), (-9000, "npt nwt"), (-7200, "o addt"),
    (-5400, "nddt"), (-4056, "fmt"), (-3600, "n"), (-1521, "dmt"), (0, "z gmt uct utc wet"),
    (3600, "a bst cet met wat west"), (5040, "wmt"), (5736, "kmt"), (5794, "rmt"),
    (7200, "b bdst cat cest eet ist mest sast wast wemt"), (8440, "jmt"), (9017, "mmt"), (9394, "lst"), (10751, "tbmt"),
    (10800, "c cemt eat eest idt msk"), (12344, "tmt"), (14400, "d iddt msd"), (16279, "mdst"), (18000, "e pkt"),
    (21600, "f pkst"), (25025, "imt"), (25200, "g wib"), (25590, "plmt"), (28800, "h awst hkt wita"), (30600, "kst"),
    (32400, "i awdt hkst jst wit"), (34200, "acst cast"), (36000, "k aest chst gst jdt kdt"), (37800, "acdt"),
    (39600, "l aedt gdt"), (41400, "nzmt"), (43200, "m nzst"), (46800, "nzdt"),
];

/// Seconds east of UTC. The zone may stand in parentheses.
pub fn read(reader: &mut Reader) -> Option<i64> {
    reader.take(usize::MAX, |byte| b" \t(".contains(byte));
    reader.rest = reader.rest.strip_prefix("GMT").filter(|rest| rest.starts_with(['+', '-'])).unwrap_or(reader.rest);
    let offset = if reader.eat("+") {
        size(reader)?
    } else if reader.eat("-") {
        -size(reader)?
    } else {
        let name = reader.take(usize::MAX, |byte| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte));
        let name = name.to_ascii_lowercase();
        ABBREVIATIONS.iter().find(|(_, names)| is_among(names, &name))?.0.into()
    };
    reader.take(usize::MAX, |&byte| byte == b')');
    Some(offset)
}

/// Hours, then perhaps minutes and seconds, with or without colons. Like the server, it tells the forms apart by their
/// length, so a colon out of place only cuts a number short.
fn size(reader: &mut Reader) -> Option<i64> {
    let text = reader.take(usize::MAX, |byte| byte.is_ascii_digit() || *byte == b':');
    let number_at = |at: usize| Reader { rest: &text[at..] }.number(6).unwrap_or(0);
    let (first, has_colon_at) = (number_at(0), |at: usize| text.as_bytes()[at] == b':');
    let (hours, minutes, seconds) = match text.len() {
        1 | 2 => (first, 0, 0),
        3 | 4 if has_colon_at(1) => (first, number_at(2), 0),
        3..=5 if has_colon_at(2) => (first, number_at(3), 0),
        3 | 4 => (first / 100, first % 100, 0),
        6 => (first / 10_000, first / 100 % 100, first % 100),
        8 if has_colon_at(2) && has_colon_at(5) => (first, number_at(3), number_at(6)),
        _ => return None,
    };
    Some((hours * 60 + minutes) * 60 + seconds)
}
