//! The services' output that does not go straight to lameduck's own streams.
//!
//! Its one budget is a pipe for each stream of a service, and a batch for each of lameduck's. A
//! service that writes faster than its destination takes is slowed by its own pipe.

mod batch;
mod file_writer;
mod files;
mod format;
pub mod rotation;
mod sink;
mod source;

use crate::config::output::Destination;
use crate::config::{LogFormat, ServiceId, ServiceSpec};
use crate::engine::ServiceSet;
use crate::sys::descriptors;
use crate::sys::folder::StartFolder;
use crate::sys::poll::PollSet;
use crate::sys::spawn::Redirect;
use crate::sys::streams::Stream;
use crate::types::{Pid, Time, earliest};
use files::Files;
use format::Format;
use sink::{Sink, SourceId};
use source::Source;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::Duration;

/// The wait after a read of less than a page. Otherwise a service that writes line by line would
/// have to wake lameduck for each, which slows it.
const PAUSE: Duration = Duration::from_micros(50);

/// Output for event listeners, and whose it is.
pub type Tapped = ((ServiceId, Stream), Vec<u8>);

pub struct Capture {
    log_format: LogFormat,
    /// By [`Stream::index`]. If both streams lead to one place, only the first is used.
    sinks: [Option<Sink>; 2],
    /// The index of each source's sink, and its id there.
    sources: HashMap<(ServiceId, Stream), (usize, SourceId)>,
    /// Those of them whose output event listeners are told of.
    tapped: BTreeSet<(ServiceId, Stream)>,
    last_id: SourceId,
    files: Option<Files>,
    /// Something that lameduck started writes to its streams directly.
    is_shared: bool,
    /// The longest prefixed name, once it has been needed.
    name_width: Option<usize>,
    has_warned: bool,
}

impl Capture {
    pub fn new(log_format: LogFormat) -> Self {
        Self {
            log_format,
            sinks: [None, None],
            sources: HashMap::new(),
            tapped: BTreeSet::new(),
            last_id: 0,
            files: None,
            is_shared: false,
            name_width: None,
            has_warned: false,
        }
    }

    /// Opens the log files' pipes ahead of the services' starts, so that one child serves them all.
    /// Closes those of services that have gone.
    pub fn on_services(&mut self, services: &ServiceSet) {
        self.name_width = None;
        for (id, service) in services.iter().filter(|it| !it.1.state().has_process()) {
            let _ = self.open_files(id, service.spec());
        }
        self.files.iter_mut().for_each(|it| it.retire_all_but(|id| services.get(id).is_some()));
        for key in
            Vec::from_iter(self.sources.keys().copied().filter(|it| services.get(it.0).is_none()))
        {
            self.retire(key);
        }
    }

    fn open_files(&mut self, id: ServiceId, spec: &ServiceSpec) -> io::Result<()> {
        if self.files.is_none() && spec.outputs.iter().any(|it| it.file().is_some()) {
            self.files = Some(Files::new()?);
        }
        let mut each = Stream::BOTH.into_iter().zip(&spec.outputs);
        self.files.as_mut().map_or(Ok(()), |files| {
            each.try_for_each(|(stream, to)| {
                files.set((id, stream), to.file(), spec.log_events.contains(&stream))
            })
        })
    }

    /// It is read to its end, and then closed.
    fn retire(&mut self, key: (ServiceId, Stream)) {
        if let Some(source) = self.source_mut(key) {
            source.close_writer();
            source.tapped = None;
        }
        self.sources.remove(&key);
        self.tapped.remove(&key);
    }

    fn source_mut(&mut self, key: (ServiceId, Stream)) -> Option<&mut Source> {
        self.sources.get(&key).and_then(|&(sink, id)| self.sinks[sink].as_mut()?.source_mut(id))
    }

    /// The last bytes of a prefixed stream, and how many it has had.
    pub fn recent(&self, id: ServiceId, stream: Stream) -> Option<(&[u8], u64)> {
        let &(sink, source) =
            self.sources.get(&(id, stream)).or(self.sources.get(&(id, Stream::Output)))?;
        self.sinks[sink].as_ref()?.source(source).map(|it| (&it.recent[..], it.position))
    }

    pub fn take_tapped(&mut self) -> Vec<Tapped> {
        let mut all = self.files.as_mut().map_or(Vec::new(), |it| std::mem::take(&mut it.tapped));
        for key in self.tapped.clone() {
            let bytes = self.source_mut(key).and_then(|it| it.tapped.as_mut()).map(std::mem::take);
            all.extend(bytes.filter(|it| !it.is_empty()).map(|it| (key, it)));
        }
        all
    }

    pub fn reopen_files(&mut self) {
        self.files.iter_mut().for_each(Files::reopen);
    }

    /// A hook writes to lameduck's streams.
    pub fn on_direct_writer(&mut self) {
        self.is_shared = true;
    }

    /// Where the next run of a service is to write.
    pub fn redirects(
        &mut self,
        id: ServiceId,
        spec: &ServiceSpec,
        services: &ServiceSet,
    ) -> io::Result<[Redirect<'_>; 2]> {
        self.mark_ends(id);
        self.open_files(id, spec)?;
        self.is_shared |= spec.outputs.iter().any(|it| matches!(it, Destination::Plain(_)));
        // One pipe keeps the two in order, but JSON, events and `tail` have to say which is which.
        let shares_pipe = spec.outputs.iter().all(|it| matches!(it, Destination::Prefixed(_)))
            && self.log_format == LogFormat::Text
            && spec.log_events.is_empty()
            && !spec.has_supervisor_env
            && descriptors::are_outputs_one();
        for (stream, to) in Stream::BOTH.into_iter().zip(&spec.outputs) {
            match *to {
                Destination::Prefixed(to) if !(shares_pipe && stream == Stream::Error) => {
                    let format = self.format(id, spec, stream, services);
                    self.open_source((id, stream), to, format)?;
                    let is_tapped = spec.log_events.contains(&stream);
                    self.source_mut((id, stream))
                        .into_iter()
                        .for_each(|it| it.tapped = is_tapped.then(Vec::new));
                    self.tapped.extend(is_tapped.then_some((id, stream)));
                }
                _ => self.retire((id, stream)),
            }
        }
        Ok(Stream::BOTH.map(|stream| {
            let source = self
                .sources
                .get(&(id, stream))
                .and_then(|&(sink, id)| self.sinks[sink].as_ref()?.source(id)?.writer());
            match (
                &spec.outputs[stream.index()],
                source.or_else(|| self.files.as_ref()?.writer((id, stream))),
            ) {
                (_, Some(pipe)) => Redirect::Pipe(pipe),
                (Destination::Plain(to), _) => Redirect::Stream(*to),
                (Destination::Discard, _) => Redirect::Null,
                _ => Redirect::Joined,
            }
        }))
    }

    fn format(
        &mut self,
        id: ServiceId,
        spec: &ServiceSpec,
        stream: Stream,
        services: &ServiceSet,
    ) -> Format {
        if self.log_format == LogFormat::Json {
            return Format::json(&spec.name, stream);
        }
        if !stream.as_fd().is_terminal() {
            return Format::prefixed(&spec.name, 0, None);
        }
        let prefixed = services
            .iter()
            .map(|it| it.1.spec())
            .filter(|it| it.outputs.iter().any(|it| matches!(it, Destination::Prefixed(_))));
        let width = *self.name_width.get_or_insert_with(|| {
            prefixed.map(|it| format::short_name(&it.name).chars().count()).max().unwrap_or(0)
        });
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())
            && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        Format::prefixed(&spec.name, width, has_colour.then_some(id.0 as usize))
    }

    fn open_source(
        &mut self,
        key: (ServiceId, Stream),
        to: Stream,
        format: Format,
    ) -> io::Result<()> {
        if let Some(source) = self.source_mut(key) {
            source.format = format;
            return Ok(());
        }
        let (to, own_streams) = if descriptors::are_outputs_one() {
            (Stream::Output, Stream::BOTH.into())
        } else {
            (to, vec![to])
        };
        let sink = match &mut self.sinks[to.index()] {
            Some(sink) => sink,
            none => none.insert(Sink::new(to, own_streams)?),
        };
        self.last_id += 1;
        sink.add(self.last_id, Source::new(format)?)?;
        self.sources.insert(key, (to.index(), self.last_id));
        Ok(())
    }

    /// Its last line needs no newline.
    pub fn on_run_ended(&mut self, id: ServiceId) {
        self.files
            .iter()
            .for_each(|files| Stream::BOTH.into_iter().for_each(|it| files.on_run_ended((id, it))));
        self.mark_ends(id);
    }

    fn mark_ends(&mut self, id: ServiceId) {
        for &(sink, source) in Stream::BOTH.iter().filter_map(|&it| self.sources.get(&(id, it))) {
            self.sinks[sink].iter_mut().for_each(|it| it.mark_end(source));
        }
    }

    /// All that has been written so far is to be passed on, and then nothing more is expected.
    pub fn drain(&mut self) {
        self.sinks.iter_mut().flatten().for_each(Sink::mark_all_ends);
        self.files.iter_mut().for_each(Files::drain);
    }

    /// For the streams and for the files: a number that grows while they take output, or `None`
    /// once they have taken all.
    pub fn progress(&self) -> [Option<u64>; 2] {
        let sinks = || self.sinks.iter().flatten();
        [
            sinks()
                .any(|it| !it.is_flushed())
                .then(|| sinks().map(|it| it.progress + it.lost as u64).sum()),
            self.files.as_ref().filter(|it| !it.is_flushed()).map(Files::progress),
        ]
    }

    /// The services' bytes that lameduck's reader or a log file has yet to take, while it is behind.
    pub fn awaiting_reader(&self) -> usize {
        self.sinks
            .iter()
            .flatten()
            .filter(|it| it.is_waiting_for_reader())
            .map(Sink::unwritten)
            .chain(self.files.iter().map(Files::waiting))
            .sum()
    }

    /// Returns how many of the services' bytes have been dropped in all.
    pub fn give_up(&mut self) -> usize {
        let of_sinks: usize = std::mem::take(&mut self.sinks)
            .iter()
            .flatten()
            .map(|it| it.lost + it.unwritten())
            .sum();
        of_sinks + self.files.take().map_or(0, |it| it.unwritten())
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.sinks.iter().flatten().for_each(|it| it.register(poll_set));
        self.files.iter().for_each(|it| it.register(poll_set));
    }

    pub fn next_wake(&self) -> Option<Time> {
        let of_sinks = self.sinks.iter().flatten().filter_map(Sink::next_wake).min();
        earliest([of_sinks, self.files.as_ref().and_then(Files::next_wake)])
    }

    /// Returns the pid of a new helper process.
    pub fn on_ready(&mut self, poll_set: &PollSet, folder: &StartFolder, now: Time) -> Option<Pid> {
        for sink in self.sinks.iter_mut().flatten() {
            sink.on_ready(poll_set, self.is_shared, now);
            if sink.lost > 0 && !std::mem::replace(&mut self.has_warned, true) {
                log::warn!("the services' output cannot be written, and is being dropped");
            }
        }
        self.files.as_mut()?.on_ready(poll_set, folder, now)
    }
}
