//! CSV exports, also as spreadsheets save them again.

mod cells;
mod damage;
mod header;
mod keepass1;
mod rows;

use anyhow::{Context, Result, bail, ensure};

use self::header::{Column, Header, KEEPASS_1};
use self::rows::{Row, rows};
use crate::Import;
use crate::draft::Draft;
use crate::labels::bounded;
use crate::text::line_ends;

pub fn has_header(text: &str) -> bool {
    Header::find(text).is_some()
}

pub fn read(text: &str) -> Result<Import> {
    let header = Header::find(text).context(
        "it has no header with a `password` column and one of `title`, `name`, `url` and `username`; add one",
    )?;
    let (above, table) = text.split_at(header.offset);
    let is_escaped = header.source == KEEPASS_1 && table.contains('\\');
    let unescaped = is_escaped.then(|| keepass1::without_escapes(table, line_ends(above) + 1)).transpose()?;
    let table = unescaped.as_deref().unwrap_or(table);
    let password_at = header.columns.iter().take_while(|column| **column != Column::Password).count();
    let mut import = Import::new(header.source);
    // A row above the header that has a password is an entry which a spreadsheet has sorted there. Others are titles.
    for row in rows(above, header.separator, 1) {
        if row.cells.len() > 1 && row.cells.get(password_at).is_some_and(|cell| !cell.is_empty()) {
            import.skip(format!("line {}", row.line), None, "it is above the header");
        }
    }
    let has_crlf = table.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    for row in rows(table, header.separator, line_ends(above) + 1).skip(1).filter(|row| !row.is_blank()) {
        let place = format!("line {}", row.line);
        check(&header, &row, password_at).context(place.clone())?;
        if row.cells.len() <= password_at {
            import.skip(place, None, "it ends before the password's column");
        } else if header.is_repeated_in(&row.cells) {
            import.skip(place, None, "it repeats the header");
        } else {
            import.add(draft(&header, &row, place, has_crlf));
        }
    }
    Ok(import)
}

/// Refuses a row whose password cannot be known for sure.
fn check(header: &Header, row: &Row, password_at: usize) -> Result<()> {
    ensure!(
        row.is_well_quoted(),
        "a quote is never closed, or text follows it; export again, or write each \" within quotes as \"\""
    );
    ensure!(
        row.cells.iter().skip(header.columns.len()).all(str::is_empty),
        "it has more cells than the header; put quotes around each value that holds a {:?}",
        char::from(header.separator)
    );
    let password = row.cells.get(password_at).unwrap_or_default();
    let is_padded = |cell: &str| cell.trim() != cell;
    ensure!(
        !(is_padded(password) && is_padded(&header.names[password_at])),
        "the header has spaces around its cells, so those around this password may or may not belong to it; \
         remove the spaces beside the separators"
    );
    if let Some(what) = damage::by_spreadsheet(password) {
        bail!(
            "a spreadsheet has turned the password into {what}, and may have changed others; export again, and \
             import the file without saving it from a spreadsheet"
        );
    }
    Ok(())
}

fn draft(header: &Header, row: &Row, place: String, has_crlf: bool) -> Draft {
    let mut draft = Draft { place, ..Draft::default() };
    let mut cells = Vec::from_iter(header.columns.iter().zip(&header.names).zip(&row.cells));
    cells.sort_by_key(|((column, _), _)| **column == Column::Email);
    for ((&column, name), cell) in cells {
        if column == Column::Password {
            draft.remarks.extend(damage::warning(cell).map(str::to_owned));
        } else if let Some(what) = damage::by_spreadsheet(cell)
            && !matches!(column, Column::Created | Column::Updated | Column::Ignored)
        {
            draft.remark(format!("a spreadsheet seems to have turned its {:?} into {what}", bounded(name)));
        }
        if column == Column::Notes && has_crlf {
            cells::place(&mut draft, column, name, &cell.replace("\r\n", "\n"));
        } else {
            cells::place(&mut draft, column, name, cell);
        }
    }
    if draft.own.iter().chain(&draft.custom).all(|(_, value)| value.is_empty()) {
        draft.remark("it has no password, nor any other secret");
    }
    // Chrome leaves out an empty note.
    if !matches!(header.columns.get(row.cells.len()..), None | Some([] | [Column::Notes])) {
        draft.remark("it has fewer cells than the header; check that the file is whole");
    }
    draft
}
