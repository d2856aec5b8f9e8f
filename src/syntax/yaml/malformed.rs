//! Tells the text that Kubernetes is sure to refuse from the text that only our stricter YAML reader refuses.

use granit_parser::ErrorKind;

use crate::syntax::Place;

/// An error of `Document::parse` that the daemon would have too.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {problem}; {remedy}")]
pub struct Malformed {
    pub place: Place,
    pub problem: String,
    pub remedy: &'static str,
}

pub(super) fn go_refuses_too(kind: &ErrorKind, source: &str) -> bool {
    use ErrorKind::*;
    let count = |letters: &[char]| source.matches(letters).count();
    match kind {
        ExpectedBlockMappingKey
        | ExpectedBlockSequenceEntry
        | ExpectedFlowMappingSeparator
        | ExpectedFlowSequenceSeparator
        | ExpectedNodeContent
        | UnexpectedEofFlowMapping
        | UnexpectedEofFlowSequence
        | SimpleKeyExpected
        | InvalidSimpleKey
        | MappingValueNotAllowed
        | BlockSequenceEntryNotAllowed
        | MisplacedFlowCollectionEnd
        | MismatchedFlowCollectionEnd { .. }
        | UnclosedFlowCollection { .. }
        | UnclosedQuotedScalar
        | UnknownQuotedScalarEscape
        | InvalidTrailingDoubleQuotedScalar
        | InvalidTrailingSingleQuotedScalar
        | UnexpectedCharacter { .. }
        | UnknownAnchor => !source.contains("\"#") && !source.contains("'#"),
        // Between brackets or quotes Go minds no indentation, so these are faults only if one is left open.
        InvalidIndentation | InvalidFlowScalarIndent => count(&['[', '{']) > count(&[']', '}']),
        InvalidQuotedScalarIndent => count(&['"']) % 2 == 1 || count(&['\'']) == 1,
        TabNotAllowed | TabInBlockIndentation | TabInIndentation | TabInPlainScalar => {
            has_tab_outside_brackets(source)
        }
        _ => false,
    }
}

/// Whether a tab indents a line that is not between brackets or double quotes.
fn has_tab_outside_brackets(source: &str) -> bool {
    let mut brackets = 0;
    let mut quotes = 0;
    for line in source.lines() {
        let is_inside = brackets > 0 || quotes % 2 == 1;
        if !is_inside && line.trim_start_matches(' ').starts_with('\t') {
            return true;
        }
        brackets += line.matches(['[', '{']).count();
        brackets = brackets.saturating_sub(line.matches([']', '}']).count());
        quotes += line.matches('"').count();
    }
    false
}
