//! The services' output that goes to lameduck's own streams, unchanged or behind a prefix.
//!
//! Even unchanged output has a pipe of its own. `O_NONBLOCK` belongs to the open file, so if the
//! services shared lameduck's stdout, a service that set the flag would make the others' writes
//! fail.
//!
//! A "tapped" pipe is one whose output is also copied for event listeners: see [`Taps`].

mod batch;
mod format;
mod sink;
mod source;

use super::recent::SharedRecent;
use super::{ServiceStream, Tapped, Taps};
use crate::config::output::Destination;
use crate::config::{LogFormat, ServiceId, ServiceSpec};
use crate::engine::ServiceSet;
use crate::output::short_name;
use crate::sys::descriptors;
use crate::sys::poll::PollSet;
use crate::sys::streams::Stream;
use crate::types::Time;
use format::Format;
use sink::{Sink, SourceId};
use source::Source;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};

pub struct OwnStreams {
    log_format: LogFormat,
    taps: Taps,
    recent: SharedRecent,
    /// By [`Stream::index`]. If both streams lead to one file, only the first is used.
    sinks: [Option<Sink>; 2],
    /// A service's two streams may have the same route.
    routes: HashMap<ServiceStream, Route>,
    /// The streams whose output is copied for event listeners.
    tapped: BTreeSet<ServiceStream>,
    last_source: SourceId,
    max_plain_pipes: usize,
    /// Something that lameduck started writes to its streams directly.
    has_direct_writer: bool,
    /// The longest prefixed name, once it has been needed.
    name_width: Option<usize>,
    has_warned_of_loss: bool,
    has_warned_of_limit: bool,
}

/// Where a stream's pipe is kept.
#[derive(Clone, Copy, PartialEq)]
struct Route {
    sink: Stream,
    source: SourceId,
}

impl OwnStreams {
    pub fn new(log_format: LogFormat, taps: Taps, recent: SharedRecent) -> Self {
        Self {
            recent,
            log_format,
            taps,
            sinks: [None, None],
            routes: HashMap::new(),
            tapped: BTreeSet::new(),
            last_source: 0,
            max_plain_pipes: 0,
            has_direct_writer: false,
            name_width: None,
            has_warned_of_loss: false,
            has_warned_of_limit: false,
        }
    }

    fn sinks(&self) -> impl Iterator<Item = &Sink> {
        self.sinks.iter().flatten()
    }

    fn source(&self, from: ServiceStream) -> Option<&Source> {
        let route = self.routes.get(&from)?;
        self.sinks[route.sink.index()].as_ref()?.source(route.source)
    }

    fn source_mut(&mut self, from: ServiceStream) -> Option<&mut Source> {
        let route = self.routes.get(&from)?;
        self.sinks[route.sink.index()].as_mut()?.source_mut(route.source)
    }

    pub fn plain_pipes(&self) -> usize {
        self.sinks().map(Sink::plain_sources).sum()
    }

    pub fn reconcile(&mut self, services: &ServiceSet, max_plain_pipes: usize) {
        self.max_plain_pipes = max_plain_pipes;
        self.name_width = None;
        let is_removed = |from: &ServiceStream| services.get(from.service).is_none();
        let removed: Vec<ServiceStream> = self.routes.keys().copied().filter(is_removed).collect();
        for from in removed {
            self.retire(from);
        }
    }

    /// Closes lameduck's write end. The pipe is still read while any process can write to it.
    fn retire(&mut self, from: ServiceStream) {
        if let Some(source) = self.source_mut(from) {
            source.retire();
        }
        self.routes.remove(&from);
        self.tapped.remove(&from);
    }

    pub fn on_direct_writer(&mut self) {
        self.has_direct_writer = true;
    }

    /// Gives the service the pipes that its next run needs. Pipes that still fit are kept.
    pub fn open(
        &mut self,
        id: ServiceId,
        spec: &ServiceSpec,
        services: &ServiceSet,
    ) -> io::Result<()> {
        self.on_run_ended(id);
        let [output, errors] = ServiceStream::both(id);
        if self.routes.get(&errors) == self.routes.get(&output) {
            self.routes.remove(&errors);
        }
        self.open_stream(output, spec, services)?;
        match self.routes.get(&output) {
            Some(&route) if self.can_share_pipe(spec) => {
                self.retire(errors);
                self.routes.insert(errors, route);
                Ok(())
            }
            _ => self.open_stream(errors, spec, services),
        }
    }

    /// One pipe keeps a service's two streams in order.
    fn can_share_pipe(&self, spec: &ServiceSpec) -> bool {
        match spec.outputs {
            [Destination::Plain(first), Destination::Plain(second)] => {
                sink_for(first) == sink_for(second)
            }
            // JSON and events have to say which stream is which.
            [Destination::Prefixed(first), Destination::Prefixed(second)] => {
                sink_for(first) == sink_for(second)
                    && self.log_format == LogFormat::Text
                    && spec.log_events.is_empty()
                    && !spec.has_separate_streams
            }
            _ => false,
        }
    }

    fn open_stream(
        &mut self,
        from: ServiceStream,
        spec: &ServiceSpec,
        services: &ServiceSet,
    ) -> io::Result<()> {
        match spec.outputs[from.stream.index()] {
            Destination::Plain(to) if self.must_write_directly(spec, to) => {
                self.retire(from);
                self.on_direct_writer();
            }
            Destination::Plain(to) => self.open_plain(from, sink_for(to)),
            Destination::Prefixed(to) => {
                let format = self.prefix_format(from, spec, services);
                self.open_source(from, sink_for(to), format)?;
                self.set_tapped(from, self.taps.cover(spec, from.stream));
            }
            Destination::File(_) | Destination::Discard | Destination::Joined => self.retire(from),
        }
        Ok(())
    }

    /// The command's plain output never has a pipe. A pipe would hide a terminal from a service. If
    /// the stream's reader has gone, the service is to get its SIGPIPE from the stream itself.
    fn must_write_directly(&self, spec: &ServiceSpec, to: Stream) -> bool {
        spec.is_command() || to.as_fd().is_terminal() || self.is_broken(to)
    }

    fn is_broken(&self, stream: Stream) -> bool {
        self.sinks[sink_for(stream).index()].as_ref().is_some_and(|sink| sink.is_broken)
    }

    /// With no room for a pipe, the service inherits lameduck's stream.
    fn open_plain(&mut self, from: ServiceStream, sink: Stream) {
        let has_room =
            self.plain_pipes() < self.max_plain_pipes || self.fits(from, sink, &Format::Plain);
        if has_room && self.open_source(from, sink, Format::Plain).is_ok() {
            return;
        }
        self.retire(from);
        self.on_direct_writer();
        if !self.has_warned_of_limit {
            self.has_warned_of_limit = true;
            log::warn!(
                "the limit on descriptors leaves no room for a pipe for each service, so some share lameduck's own output"
            );
        }
    }

    /// Whether the stream already has a pipe to `sink` that is plain exactly if `format` is plain.
    fn fits(&self, from: ServiceStream, sink: Stream, format: &Format) -> bool {
        let is_alike = |source: &Source| source.format.is_plain() == format.is_plain();
        self.routes.get(&from).is_some_and(|route| route.sink == sink)
            && self.source(from).is_some_and(is_alike)
    }

    fn open_source(&mut self, from: ServiceStream, to: Stream, format: Format) -> io::Result<()> {
        if self.fits(from, to, &format)
            && let Some(source) = self.source_mut(from)
        {
            source.format = format;
            return Ok(());
        }
        self.retire(from);
        let sink = match &mut self.sinks[to.index()] {
            Some(sink) => sink,
            vacant => {
                let same_file = Stream::BOTH.into_iter().filter(|&stream| sink_for(stream) == to);
                vacant.insert(Sink::new(to, same_file.collect(), self.recent.clone())?)
            }
        };
        self.last_source += 1;
        sink.add(self.last_source, Source::new(from, format)?)?;
        self.routes.insert(from, Route { sink: to, source: self.last_source });
        Ok(())
    }

    fn set_tapped(&mut self, from: ServiceStream, is_tapped: bool) {
        if let Some(source) = self.source_mut(from) {
            source.tapped = if is_tapped { Some(Vec::new()) } else { None };
        }
        if is_tapped {
            self.tapped.insert(from);
        }
    }

    fn prefix_format(
        &mut self,
        from: ServiceStream,
        spec: &ServiceSpec,
        services: &ServiceSet,
    ) -> Format {
        if self.log_format == LogFormat::Json {
            return Format::json(&spec.name, from.stream);
        }
        if !from.stream.as_fd().is_terminal() {
            return Format::prefixed(&spec.name, 0, None);
        }
        let width = *self.name_width.get_or_insert_with(|| longest_prefixed_name(services));
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|value| value != "dumb");
        let ServiceId(number) = from.service;
        let colour = if has_colour { Some(number as usize) } else { None };
        Format::prefixed(&spec.name, width, colour)
    }

    pub fn write_end(&self, from: ServiceStream) -> Option<BorrowedFd<'_>> {
        self.source(from)?.write_end()
    }

    /// Whether a run has ended whose last output has not been copied for event listeners yet.
    pub fn has_uncopied_output(&self) -> bool {
        self.tapped.iter().filter_map(|&from| self.source(from)).any(Source::is_finishing_run)
    }

    pub fn take_tapped(&mut self) -> Vec<Tapped> {
        let mut all = Vec::new();
        for from in self.tapped.clone() {
            let Some(Source { tapped: Some(bytes), .. }) = self.source_mut(from) else {
                continue;
            };
            if !bytes.is_empty() {
                all.push(Tapped { from, bytes: std::mem::take(bytes) });
            }
        }
        all
    }

    pub fn on_run_ended(&mut self, id: ServiceId) {
        for from in ServiceStream::both(id) {
            if let Some(route) = self.routes.get(&from)
                && let Some(sink) = &mut self.sinks[route.sink.index()]
            {
                sink.on_run_ended(route.source);
            }
        }
    }

    /// Whether a slow reader has yet to take plain output of a run that has ended.
    pub fn has_final_output(&self) -> bool {
        self.sinks().any(Sink::has_final_output)
    }

    pub fn catch_up(&mut self, now: Time) {
        for sink in self.sinks.iter_mut().flatten() {
            sink.catch_up(self.has_direct_writer, now);
        }
    }

    /// Marks what the pipes hold now as the output that [`Self::is_flushed`] waits for.
    pub fn begin_drain(&mut self) {
        for sink in self.sinks.iter_mut().flatten() {
            sink.mark_all_ends();
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.sinks().all(Sink::is_flushed)
    }

    pub fn bytes_written_or_dropped(&self) -> u64 {
        self.sinks().map(|sink| sink.bytes_written + sink.lost as u64).sum()
    }

    pub fn bytes_waiting(&self) -> usize {
        self.sinks().filter(|sink| sink.is_waiting_for_reader()).map(Sink::unwritten).sum()
    }

    /// Discards the output that is still waiting. Returns how many bytes have been dropped in all.
    pub fn give_up(&mut self) -> usize {
        let dropped = self.sinks().map(|sink| sink.lost + sink.unwritten()).sum();
        self.sinks = [None, None];
        dropped
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for sink in self.sinks() {
            sink.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.sinks().filter_map(Sink::next_wake).min()
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        for sink in self.sinks.iter_mut().flatten() {
            sink.on_ready(poll_set, self.has_direct_writer, now);
        }
        if !self.has_warned_of_loss && self.sinks().any(|sink| sink.lost > 0) {
            self.has_warned_of_loss = true;
            log::warn!("the services' output cannot be written, and is being dropped");
        }
    }
}

/// Two streams that lead to one file have one sink, so that their lines do not mix.
fn sink_for(stream: Stream) -> Stream {
    if descriptors::are_outputs_one() { Stream::Output } else { stream }
}

fn longest_prefixed_name(services: &ServiceSet) -> usize {
    let is_prefixed = |output: &Destination| matches!(output, Destination::Prefixed(_));
    services
        .iter()
        .map(|(_, service)| service.spec())
        .filter(|spec| spec.outputs.iter().any(is_prefixed))
        .map(|spec| short_name(&spec.name).chars().count())
        .max()
        .unwrap_or(0)
}
