//! Reads the tables that are built in. Tabs part the cells, and a line that begins with `#` is a comment.

use super::Minor;

/// The cells of each row.
pub fn table<const COLUMNS: usize>(
    text: &'static str,
) -> impl Iterator<Item = [&'static str; COLUMNS]> {
    let is_data = |row: &&str| !row.is_empty() && !row.starts_with('#');
    text.lines().filter(is_data).map(cells)
}

/// Those that the row leaves off are empty.
pub(super) fn cells<const COLUMNS: usize>(row: &str) -> [&str; COLUMNS] {
    let mut cells = row.split('\t');
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

pub(super) fn cell(row: &str, column: usize) -> Option<&str> {
    row.split('\t').nth(column).filter(|cell| !cell.is_empty())
}

pub(super) fn minor(row: &str, column: usize) -> Option<Minor> {
    cell(row, column)?.parse().ok()
}

/// The rows whose first cell is `key`.
pub(super) fn rows(table: &'static str, key: &str) -> impl Iterator<Item = &'static str> {
    let from_key = table[first_row_from(table, key)..].lines();
    from_key.take_while(move |row| cell(row, 0) == Some(key))
}

/// The offset of the first row that does not sort before `key`. This is a binary search of the text itself, because
/// the pre-start hook has no time to parse a whole table.
fn first_row_from(table: &str, key: &str) -> usize {
    let bytes = table.as_bytes();
    // Both are always where a line starts, or the end of the text.
    let mut low = 0;
    let mut high = bytes.len();
    while low < high {
        let middle = low.midpoint(high);
        let start = match bytes[..middle].iter().rposition(|&byte| byte == b'\n') {
            Some(line_feed) => line_feed + 1,
            None => 0,
        };
        let row = table[start..].split('\n').next().unwrap_or_default();
        if row.starts_with('#') || cell(row, 0) < Some(key) {
            low = bytes.len().min(start + row.len() + 1);
        } else {
            high = start;
        }
    }
    low
}
