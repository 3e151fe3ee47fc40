//! The crate's build script. It packs the Unicode data of `regex-syntax` into the tables that `unicode.rs` reads.
//!
//! That crate's own tables would add several times as much to the download. `unicode.rs` describes the formats.

use std::collections::BTreeSet;
use std::path::PathBuf;

use regex_syntax::Parser;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};
use unicode_script::UnicodeScript;

/// The general categories. A colon separates the names of one.
const CATEGORIES: &str = "Lu:UppercaseLetter Ll:LowercaseLetter Lt:TitlecaseLetter Lm:ModifierLetter Lo:OtherLetter \
    LC:CasedLetter L:Letter Mn:NonspacingMark Mc:SpacingMark Me:EnclosingMark M:Mark Nd:DecimalNumber Nl:LetterNumber \
    No:OtherNumber N:Number Pc:ConnectorPunctuation Pd:DashPunctuation Ps:OpenPunctuation Pe:ClosePunctuation \
    Pi:InitialPunctuation Pf:FinalPunctuation Po:OtherPunctuation P:Punctuation Sm:MathSymbol Sc:CurrencySymbol \
    Sk:ModifierSymbol So:OtherSymbol S:Symbol Zs:SpaceSeparator Zl:LineSeparator Zp:ParagraphSeparator Z:Separator \
    Cc:Control Cf:Format Co:PrivateUse Cn:Unassigned C:Other";

/// The binary properties that PCRE2 knows, less `Bidi_Mirrored`, where it departs from Unicode.
const BINARY: &str = "Any ASCII ASCIIHexDigit:AHex Alphabetic:Alpha BidiControl:BidiC Lowercase:Lower \
    Uppercase:Upper Cased GraphemeExtend:GrExt CaseIgnorable:CI ChangesWhenLowercased:CWL ChangesWhenUppercased:CWU \
    ChangesWhenTitlecased:CWT ChangesWhenCasefolded:CWCF ChangesWhenCasemapped:CWCM Dash DefaultIgnorableCodePoint:DI \
    Deprecated:Dep Diacritic:Dia Emoji EmojiComponent:EComp EmojiModifier:EMod EmojiModifierBase:EBase \
    EmojiPresentation:EPres ExtendedPictographic:ExtPict Extender:Ext GraphemeBase:GrBase GraphemeLink:GrLink \
    HexDigit:Hex IDSBinaryOperator:IDSB IDSTrinaryOperator:IDST IDStart:IDS IDContinue:IDC Ideographic:Ideo \
    JoinControl:JoinC LogicalOrderException:LOE Math NoncharacterCodePoint:NChar PatternSyntax:PatSyn \
    PatternWhiteSpace:PatWS PrependedConcatenationMark:PCM QuotationMark:QMark Radical RegionalIndicator:RI \
    SentenceTerminal:STerm SoftDotted:SD TerminalPunctuation:Term UnifiedIdeograph:UIdeo VariationSelector:VS \
    WhiteSpace:WSpace:Space XIDStart:XIDS XIDContinue:XIDC";

/// The code points at which a set begins or ceases to hold characters.
type Boundaries = BTreeSet<u32>;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src/regex/build.rs");
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let (names, sets): (Vec<String>, Vec<Boundaries>) = properties().into_iter().unzip();
    std::fs::write(folder.join("property_names"), names.join("\n").to_lowercase())?;
    std::fs::write(folder.join("property_sets"), pack_sets(&sets))?;
    std::fs::write(folder.join("cases"), pack_cases())
}

/// `None` if the class names a property that Unicode 14 lacks.
fn boundaries(class: &str) -> Option<Boundaries> {
    let HirKind::Class(Class::Unicode(class)) = Parser::new().parse(class).ok()?.into_kind() else { return None };
    let mut all = Boundaries::new();
    for range in class.iter() {
        all = &all ^ &Boundaries::from([range.start().into(), u32::from(range.end()) + 1]);
    }
    Some(all)
}

/// Each property's line of names, and its characters.
fn properties() -> Vec<(String, Boundaries)> {
    let known = |class: &str| boundaries(class).unwrap_or_else(|| panic!("regex-syntax does not know {class}"));
    let mut all = vec![("cs gc=cs gc=surrogate".to_owned(), Boundaries::new())];
    for (short, long) in CATEGORIES.split_whitespace().filter_map(|names| names.split_once(':')) {
        all.push((format!("{short} gc={short} gc={long}"), known(&format!(r"\p{{gc={long}}}"))));
    }
    for names in BINARY.split_whitespace() {
        let long = names.split(':').next().unwrap_or(names);
        all.push((names.replace(':', " "), known(&format!(r"\p{{{long}}}"))));
    }
    let mut scripts = Vec::new();
    for script in ('\0'..=char::MAX).map(|char| char.script()) {
        if !scripts.contains(&script) {
            scripts.push(script);
        }
    }
    for script in scripts {
        let (long, short) = (script.full_name().replace('_', ""), script.short_name());
        let (own, extended, old_name) = match short {
            "Zzzz" => (r"[\p{Cn}\p{Co}]".to_owned(), String::new(), ""),
            _ => {
                let old_name = [("Copt", " Qaac"), ("Zinh", " Qaai")].into_iter().find(|names| names.0 == short);
                (format!(r"\p{{sc={long}}}"), format!(r"\p{{scx={long}}}"), old_name.unwrap_or_default().1)
            }
        };
        if let Some(characters) = boundaries(&own) {
            all.push(("=".to_owned(), characters));
            all.push((format!("{long} {short}{old_name}"), known(&format!("[{own}{extended}]"))));
        }
    }
    all
}

/// LEB128.
fn push_number(out: &mut Vec<u8>, mut number: u32) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Many properties are nearly the same as others, so each is stored as its difference from some earlier ones.
fn pack_sets(sets: &[Boundaries]) -> Vec<u8> {
    let mut out = Vec::new();
    for (position, set) in sets.iter().enumerate() {
        let (mut rest, mut bases) = (set.clone(), Vec::new());
        loop {
            let saving = |base: &Boundaries| (2 * base.intersection(&rest).count()).saturating_sub(base.len());
            let best = sets[..position].iter().map(saving).zip(0..position).max();
            let Some((2.., base)) = best else { break };
            rest = &rest ^ &sets[base];
            bases.push((position - base) as u32);
        }
        let gaps = rest.iter().scan(0, |last, &boundary| Some(boundary - std::mem::replace(last, boundary)));
        let mut record = Vec::new();
        bases.into_iter().chain([0]).chain(gaps).for_each(|number| push_number(&mut record, number));
        push_number(&mut out, record.len() as u32);
        out.extend(record);
    }
    out
}

fn pack_cases() -> Vec<u8> {
    let (mut out, mut last) = (Vec::new(), 0);
    // No character above the first two planes has a case.
    for char in '\0'..'\u{20000}' {
        let mut class = ClassUnicode::new([ClassUnicodeRange::new(char, char)]);
        class.case_fold_simple();
        let cases: Vec<char> = class.iter().flat_map(|range| range.start()..=range.end()).collect();
        let next = cases.iter().copied().find(|&case| case > char).unwrap_or(cases[0]);
        if next != char {
            push_number(&mut out, u32::from(char) - std::mem::replace(&mut last, char.into()));
            push_number(&mut out, u32::from(char) ^ u32::from(next));
        }
    }
    out
}
