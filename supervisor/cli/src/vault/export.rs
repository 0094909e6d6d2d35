//! `anima vault export`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use habitat_api::{Library, ListItems, RevealItems};
use habitat_importers::Exporter;

use super::master::Master;
use super::reading;
use crate::choice::one_of;
use crate::print;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new file to write to [default: stdout]
    file: Option<PathBuf>,
    /// Only this library
    #[arg(long, value_parser = one_of::<Library>())]
    library: Option<Library>,
}

pub async fn run(
    session: &Session,
    master: &mut Master<'_>,
    Arguments { file, library }: Arguments,
) -> anyhow::Result<()> {
    let libraries = library.map_or(vec![Library::Agent, Library::User], |only| vec![only]);
    let any_user_item = ListItems { library: Some(Library::User), limit: Some(1), ..ListItems::default() };
    if libraries.contains(&Library::User) && !session.ask(any_user_item).await?.items.is_empty() {
        master.require().await?;
    }
    let count = match file.filter(|path| path != Path::new("-")) {
        None => {
            ensure!(
                !io::stdout().is_terminal(),
                "an export holds every value; give it a file's name, or pipe it"
            );
            print::make_stdout_private()?;
            write(session, master, &libraries, io::stdout()).await.context("the export is not whole")?
        }
        Some(path) => {
            let failed = || format!("cannot write {}", path.display());
            ensure!(
                path.symlink_metadata().is_err(),
                "{} exists; choose another name, or none to write to stdout",
                path.display()
            );
            let draft =
                tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(failed)?;
            let count = write(session, master, &libraries, draft.as_file()).await?;
            draft.as_file().sync_all().with_context(failed)?;
            draft.persist_noclobber(&path).with_context(failed)?;
            count
        }
    };
    print::notice(format_args!(
        "warning: the export holds the values of {count} items, unencrypted; delete it after use, and keep copies with `anima backup`"
    ));
    Ok(())
}

async fn write(
    session: &Session,
    master: &mut Master<'_>,
    libraries: &[Library],
    to: impl Write,
) -> anyhow::Result<usize> {
    let (mut buffered, mut count) = (BufWriter::new(to), 0);
    let mut exporter = Exporter::new(&mut buffered)?;
    for &library in libraries {
        let all = RevealItems { library, titles: Vec::new(), revisions: false, after: (0, 0) };
        let add = |item, fields| {
            count += 1;
            Ok(exporter.add(&item, &fields)?)
        };
        reading::every(session, master, all, add).await?;
    }
    exporter.finish()?;
    Ok(buffered.flush().map(|()| count)?)
}
