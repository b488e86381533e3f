//! A sweep's worker process, which has one device. Only workers load the driver, so its crash cannot end the sweep.
//!
//! One thread runs a `group` at a time, and a few others write what the runs leave.

mod engines;
mod group;

use std::collections::BTreeSet;
use std::thread;

use crossbeam::channel::{Receiver, bounded};
use crossbeam::sync::WaitGroup;
use engines::{Engines, best_gpus};
use group::{EndedRun, Worker};

use super::folder::Folder;
use super::journal::Record;
use super::protocol::{Opening, Reply, Request};
use crate::Options;
use crate::harness::messages::{become_idle, listen_to_parent, reply, worker_role};
use crate::scenario::{Document, Result, log_to_stderr};

/// Starts a worker's role, which ends with how much it is to log.
pub const ROLE: &str = "sweep ";
/// Making a file costs far more than filling a small one, so several are made at a time.
const WRITERS: usize = 4;
/// The device waits when this many runs are still to be written.
const MOST_UNWRITTEN_RUNS: usize = 256;

/// In a process that a sweep started, serves it and then exits. Otherwise returns at once.
pub fn serve_if_worker() {
    let Some(verbosity) = worker_role().and_then(|role| role.strip_prefix(ROLE)?.parse().ok()) else { return };
    log_to_stderr(verbosity);
    serve(Options::default(), &listen_to_parent(), &|message| {
        if matches!(message, Reply::Gpus(_) | Reply::Opened(_) | Reply::Mistake(_) | Reply::Done(_)) {
            become_idle();
        }
        reply(&message);
    });
    std::process::exit(0);
}

/// Answers the requests until they end.
pub fn serve(options: Options, requests: &Receiver<Request>, reply: &(dyn Fn(Reply) + Sync)) {
    for request in requests {
        match request {
            Request::ListGpus => reply(Reply::Gpus(best_gpus())),
            Request::Open(opening) => {
                if let Err(problem) = open_and_serve(*opening, options.clone(), requests, reply) {
                    reply(Reply::Opened(Err(problem)));
                }
            }
            _ => {}
        }
    }
}

/// It fails only before the device is open.
fn open_and_serve(
    opening: Opening,
    options: Options,
    requests: &Receiver<Request>,
    reply: &(dyn Fn(Reply) + Sync),
) -> Result<()> {
    let document = &Document::new(opening.scenario_path.into(), opening.scenario_text);
    let template = &document.template()?;
    let folder = &Folder(opening.folder.into());
    let mut engines = Engines::open(opening.setup, options)?;
    reply(Reply::Counts(engines.counts()));
    reply(Reply::Opened(Ok(engines.name.clone())));
    thread::scope(|scope| {
        let (ended, to_write) = bounded(MOST_UNWRITTEN_RUNS);
        for to_write in vec![to_write; WRITERS] {
            scope.spawn(move || {
                for EndedRun { run, output, outcome, unwritten } in to_write {
                    reply(Reply::Finished(Record::after_writing(run, output, outcome, document)));
                    drop(unwritten);
                }
            });
        }
        let scalars = &opening.scalars;
        let mut worker = Worker {
            template,
            scalars,
            folder,
            requests,
            reply,
            ended,
            unwritten: WaitGroup::new(),
            known_inputs: BTreeSet::new(),
        };
        for request in requests {
            let answer = match request {
                Request::FindMistake(settings) => Reply::Mistake(worker.find_mistake(&mut engines, &settings)),
                Request::Group { first, together } => Reply::Done(worker.run_group(&mut engines, first, together)),
                Request::Flush => {
                    std::mem::take(&mut worker.unwritten).wait();
                    Reply::Done(Ok(()))
                }
                Request::Close => Reply::Done(engines.close()),
                _ => continue,
            };
            reply(Reply::Counts(engines.counts()));
            reply(answer);
        }
    });
    Ok(())
}
