//! The files that a run of the lab writes. None of them is lost because another cannot be written.

use crate::arguments::Arguments;
use anyhow::{Context, Error, Result};
use lab::{Run, Usage};
use present::format::json;
use report::expectations::ExpectFile;
use report::file::{Output, Partial, ensure_apart, ensure_distinct};
use report::{Judged, Policy, Results};
use std::path::PathBuf;
use std::sync::Mutex;

/// The outputs, which are tried before any guest boots.
pub struct Files {
    pub report: Option<Output>,
    pub page: Option<Output>,
    pub expectations: Option<Output>,
    pub reproducer: report::file::ReproducerFiles,
    /// What the file of `--write-expect` has now.
    pub earlier_expectations: ExpectFile,
    pub partial: Option<Partial>,
    out: Option<PathBuf>,
    /// The guests that have ended, and what could not be written of them.
    so_far: Mutex<(Results, Vec<Error>)>,
}

impl Files {
    pub fn create(arguments: &Arguments) -> Result<Self> {
        Self::try_create(arguments).map_err(|error| Usage(format!("{error:#}")).into())
    }

    fn try_create(arguments: &Arguments) -> Result<Self> {
        let paths = [
            &arguments.output,
            &arguments.html,
            &arguments.write_expect,
            &arguments.repro,
            &arguments.save,
        ];
        ensure_distinct(paths.into_iter().flatten())?;
        // The other files may be in this folder.
        if let Some(folder) = &arguments.out {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let create = |path: &PathBuf| {
            let output = ensure_apart(path, &arguments.expect).and_then(|()| Output::create(path));
            output.with_context(|| format!("cannot write {}", path.display()))
        };
        let [report, page, expectations, c, saved] =
            paths.map(|path| path.as_ref().map(create).transpose());
        let (report, expectations) = (report?, expectations?);
        Ok(Self {
            earlier_expectations: ExpectFile::behind(expectations.as_ref())?,
            partial: report
                .as_ref()
                .and_then(Output::replaced_file)
                .map(Partial::beside)
                .transpose()?,
            report,
            page: page?,
            expectations,
            reproducer: report::file::ReproducerFiles { c: c?, saved: saved? },
            out: arguments.out.clone(),
            so_far: Mutex::new((Results { is_lab: true, ..Results::default() }, vec![])),
        })
    }

    /// Saves a guest that has just ended, in case the lab is killed.
    pub fn save(&self, run: &Run) {
        let Ok(mut so_far) = self.so_far.lock() else { return };
        let (results, errors) = &mut *so_far;
        errors.extend(self.out.as_ref().and_then(|folder| run.save(folder).err()));
        if let Some(partial) = self.partial.as_ref().filter(|_| !run.report.cases.is_empty()) {
            let (name, report) = (run.setup.name(), run.report.clone());
            results.runs.push(Judged {
                name,
                report,
                policy: Policy::default(),
                rerun: Default::default(),
            });
            // The report itself meets the same trouble later, and says so.
            let _ = json::write(results)
                .map(|text| Output::create(&partial.path)?.write(text.as_bytes()));
        }
    }

    /// What [`Files::save`] could not write.
    pub fn take_errors(&mut self) -> Vec<Error> {
        self.so_far.get_mut().map(|(_, errors)| std::mem::take(errors)).unwrap_or_default()
    }
}
