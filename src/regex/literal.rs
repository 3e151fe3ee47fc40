//! What the plain text in a pattern says about a string, before a matcher runs.

use memchr::memmem::Finder;

use super::Prefix;
use super::ast::{Anchor, Greed, Literal, Node, Quantifier, UNBOUNDED};

/// The search that ignores case compares the text afresh at each candidate, so it looks for no more than this.
const MAX_ANY_CASE_CHARS: usize = 64;

/// One item at the top level of a pattern.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Start,
    /// `$`, which also matches before a final newline.
    End,
    Char {
        char: char,
        any_case: bool,
    },
    /// A run that may be empty, such as `.*`.
    Anything,
    Other,
}

pub struct Literals {
    prefix: String,
    /// The longest run of text, in lower case if `any_case`.
    required: Finder<'static>,
    any_case: bool,
    at_start: bool,
    at_end: bool,
    /// The pattern is nothing but `required` and its anchors.
    is_whole_test: bool,
}

fn add_pieces(node: &Node, outline: &mut Vec<Piece>) {
    outline.push(match *node {
        Node::Sequence(ref items) => return items.iter().for_each(|item| add_pieces(item, outline)),
        Node::Capture(_, ref body) => return add_pieces(body, outline),
        Node::Anchor(Anchor::TextStart) => Piece::Start,
        Node::Anchor(Anchor::LastLineEnd) => Piece::End,
        Node::Set(_, Some(Literal { char, any_case })) => Piece::Char { char, any_case },
        Node::Repeat(ref body, Quantifier { min: 0, max: UNBOUNDED, greed: Greed::Greedy | Greed::Lazy })
            if matches!(**body, Node::Set(..)) =>
        {
            Piece::Anything
        }
        _ => Piece::Other,
    });
}

impl Literals {
    pub fn of(pattern: &Node) -> Literals {
        let mut outline = Vec::new();
        add_pieces(pattern, &mut outline);
        let outline = &outline[..];
        let any_case = outline.iter().any(|piece| matches!(piece, Piece::Char { any_case: true, .. }));
        let plain = |piece: &Piece| match *piece {
            Piece::Char { char, .. } if !any_case => Some(char),
            Piece::Char { char, .. } => char.is_ascii().then_some(char.to_ascii_lowercase()),
            _ => None,
        };
        let run = |pieces: &[Piece]| pieces.iter().map_while(plain).collect::<String>();
        let after_start = outline.strip_prefix(&[Piece::Start]);
        let body = after_start.unwrap_or(outline.strip_prefix(&[Piece::Anything]).unwrap_or(outline));
        let before_end = body.strip_suffix(&[Piece::End]);
        let body = before_end.unwrap_or(body.strip_suffix(&[Piece::Anything]).unwrap_or(body));
        let longest = body.split(|piece| plain(piece).is_none()).max_by_key(|run| run.len()).unwrap_or_default();
        let longest = if any_case { &longest[..longest.len().min(MAX_ANY_CASE_CHARS)] } else { longest };
        let has_exact_case = body.iter().any(|piece| matches!(piece, Piece::Char { any_case: false, .. }));
        Literals {
            prefix: after_start.filter(|_| !any_case).map(run).unwrap_or_default(),
            required: Finder::new(&run(longest)).into_owned(),
            any_case,
            at_start: after_start.is_some() && std::ptr::eq(longest.as_ptr(), body.as_ptr()),
            at_end: before_end.is_some() && longest.len() == body.len(),
            is_whole_test: longest.len() == body.len() && !(any_case && has_exact_case),
        }
    }

    pub fn prefix(&self) -> Option<Prefix<'_>> {
        (!self.prefix.is_empty())
            .then(|| Prefix { text: &self.prefix, is_whole_test: self.is_whole_test && !self.at_end })
    }

    pub fn required(&self) -> Option<&[u8]> {
        (!self.any_case).then(|| self.required.needle())
    }

    /// `None` when only a matcher can tell.
    #[inline]
    pub fn decide(&self, text: &str) -> Option<bool> {
        let found = text.starts_with(&*self.prefix) && self.find(text.as_bytes());
        match found {
            true => self.is_whole_test.then_some(true),
            // The Kelvin sign and the long s are cases of k and s.
            false if self.any_case && !text.is_ascii() && text.contains(['\u{212A}', '\u{17F}']) => None,
            false => Some(false),
        }
    }

    fn find(&self, text: &[u8]) -> bool {
        let needle = self.required.needle();
        let is_needle = |part: &[u8]| if self.any_case { part.eq_ignore_ascii_case(needle) } else { part == needle };
        let is_at = |start: usize| text.get(start..start + needle.len()).is_some_and(is_needle);
        let ends_at = |end: usize| {
            end.checked_sub(needle.len()).is_some_and(|start| (start == 0 || !self.at_start) && is_at(start))
        };
        match needle.first() {
            _ if self.at_end => ends_at(text.len()) || (text.ends_with(b"\n") && ends_at(text.len() - 1)),
            _ if self.at_start => is_at(0),
            Some(&first) if self.any_case => memchr::memchr2_iter(first, first.to_ascii_uppercase(), text).any(is_at),
            _ => self.required.find(text).is_some(),
        }
    }
}
