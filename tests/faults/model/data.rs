//! The calls that move values between the host and the tensors.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use rand::Rng;
use tempfile::NamedTempFile;
use tickgraph::bevy_ecs::prelude::{Entity, On};
use tickgraph::{ErrorKind, Memory, Readback, ReadbackArrived};

use super::Driver;
use super::reference::{Array, Place, Program, Reference, Step};

/// The values of tensors at other times than now.
#[derive(Default)]
pub struct Copies {
    /// Of each tensor that has gone, as it went.
    pub last_values: BTreeMap<usize, Array>,
    /// At the end of each tick, by its number.
    pub history: BTreeMap<u64, Reference>,
    arrivals: Arc<Mutex<Vec<Arrival>>>,
    reader: Option<Entity>,
    checkpoint: Option<(NamedTempFile, Vec<Option<Array>>)>,
}

struct Arrival {
    place: Place,
    tick: u64,
    values: Vec<u32>,
}

impl Driver<'_> {
    pub(super) fn write(&mut self) {
        let place = self.generate().place(1);
        self.write_to(place);
    }

    /// Chance alone would seldom put these three together.
    pub(super) fn write_behind_a_download(&mut self) {
        let (place, queue) = (self.generate().place(1), self.generate().queue());
        let whole = Place { elements: None, ..place };
        let download =
            self.entities.sequence(&Program { steps: vec![Step::Download(whole.clone())], after: None, queue });
        self.run_without_ticking(download);
        self.write_to(place);
        if self.rng.random() {
            self.open_gate();
            self.check_values(&whole);
        }
    }

    fn write_to(&mut self, place: Place) {
        let len = self.reference.get(&place).map(<[u32]>::len);
        let values = self.generate().values(len.unwrap_or(0));
        let streams: bool = self.rng.random();
        let outcome = match (self.either(self.entities.tensors[place.tensor].handle.clone()), &place.elements) {
            (Some(handle), Some(elements)) => handle.write_at(elements.start as u64, &values),
            (Some(handle), None) => handle.write(&values),
            (None, _) if streams => self.gpu(|gpu| gpu.write_streaming(self.entities.view(&place), &values)),
            (None, _) => self.gpu(|gpu| gpu.write(self.entities.view(&place), &values)),
        };
        if self.agree(outcome, len.is_some()).is_some() {
            self.reference.get_mut(&place).unwrap().copy_from_slice(&values);
        }
    }

    pub(super) fn read(&mut self) {
        let place = self.generate().place(1);
        self.open_gate();
        self.check_values(&place);
        if self.rng.random_bool(0.3) {
            self.check_each_tensor();
        }
    }

    fn check_each_tensor(&mut self) {
        (0..self.reference.tensors.len()).for_each(|tensor| self.check_values(&Place { tensor, elements: None }));
    }

    pub(super) fn check_all_values(&mut self) {
        self.check_each_tensor();
        self.copies.reader.iter().for_each(|&reader| self.manager.destroy(reader).unwrap());
        for Arrival { place, tick, values } in std::mem::take(&mut *self.copies.arrivals.clone().lock().unwrap()) {
            assert!(self.copies.history[&tick].get(&place) == Some(&values), "{place:?} in tick {tick}");
            self.note("arrived");
        }
    }

    fn check_values(&mut self, place: &Place) {
        let (handle, expected) =
            (self.entities.tensors[place.tensor].handle.clone(), self.reference.get(place).map(<[u32]>::to_vec));
        if let (Some(handle), None) = (&handle, &expected) {
            let (last, is_stale) = (&self.copies.last_values[&place.tensor], handle.is_stale());
            assert_eq!((handle.is_live(), handle.read().is_ok()), (false, last.memory != Memory::DeviceOnly));
            assert!(is_stale || handle.read().unwrap() == *last.values, "the last values of {place:?}");
            return self.note(if is_stale { "stale" } else { "last values" });
        }
        // It is not zeroed, so that a read which leaves some out shows.
        let out = self.rng.random_bool(0.5).then(|| vec![0xdead_beef; expected.as_ref().map_or(0, Vec::len)]);
        let outcome = match (self.either(handle), &place.elements, out) {
            (Some(handle), None, Some(mut out)) => handle.read_into(&mut out).map(|()| out),
            (None, _, Some(mut out)) => {
                self.gpu(|gpu| gpu.read_into(self.entities.view(place), &mut out)).map(|()| out)
            }
            (Some(handle), Some(elements), _) => handle.read_range(elements.start as u64..elements.end as u64),
            (Some(handle), None, None) => handle.read(),
            (None, _, None) => self.gpu(|gpu| gpu.read(self.entities.view(place))),
        };
        assert!(self.agree(outcome, expected.is_some()) == expected, "{place:?} of {:?}", self.memory_of(place));
    }

    pub(super) fn map(&mut self) {
        let (places, blocks) = ([(); 5].map(|()| self.generate().place(1)), self.rng.random_bool(0.2));
        let is_mapped = |place: &Place| matches!(self.memory_of(place), Some(Memory::Host | Memory::DeviceAndHost));
        let (is_mapped, place) =
            places.map(|place| (is_mapped(&place), place)).into_iter().max_by_key(|it| it.0).unwrap();
        let reverse = |values: &mut [u32]| {
            values.reverse();
            values.to_vec()
        };
        let view = self.entities.view(&place);
        if blocks {
            self.open_gate();
        }
        match self.gpu(|gpu| if blocks { gpu.map(view, reverse) } else { gpu.try_map(view, reverse) }) {
            Err(error) if !blocks && matches!(error.kind(), ErrorKind::Busy) => self.note("busy"),
            outcome => {
                let seen = self.agree(outcome, is_mapped);
                assert!(seen == self.reference.get_mut(&place).filter(|_| is_mapped).map(reverse), "{place:?}");
            }
        }
    }

    pub(super) fn resize(&mut self) {
        let (tensor, len) = (self.generate().place(1).tensor, self.generate().len());
        let made = self.entities.tensors[tensor].clone();
        let outcome = match self.either(made.handle) {
            Some(handle) => handle.resize(len as u64),
            None => self.gpu(|gpu| gpu.resize(made.entity, len as u64)),
        };
        self.agree(outcome, self.reference.tensors[tensor].is_some());
        self.reference.tensors[tensor].iter_mut().for_each(|array| Rc::make_mut(&mut array.values).resize(len, 0));
    }

    pub(super) fn expose(&mut self) {
        let tensor = self.generate().place(1).tensor;
        let raw = self.gpu(|gpu| gpu.raw_buffer(self.entities.tensors[tensor].entity));
        self.agree(raw, self.reference.tensors[tensor].is_some());
    }

    /// Takes the place of the last one, whose values may be on their way.
    pub(super) fn read_back(&mut self) {
        let (place, arrivals) = (self.generate().place(1), self.copies.arrivals.clone());
        let view = self.entities.view(&place);
        let readback =
            if self.rng.random() { Readback::once(view) } else { Readback::every(self.rng.random_range(1..3), view) };
        let keep = move |event: On<ReadbackArrived>| {
            let values = event.values().unwrap().to_vec();
            arrivals.lock().unwrap().push(Arrival { place: place.clone(), tick: event.tick(), values });
        };
        let reader = self.world(|world| world.spawn(readback).observe(keep).id());
        self.copies.reader.replace(reader).iter().for_each(|&old| self.manager.destroy(old).unwrap());
    }

    pub(super) fn save(&mut self) {
        let file = NamedTempFile::new().unwrap();
        self.open_gate();
        self.manager.save_checkpoint(file.path()).unwrap();
        self.copies.checkpoint = Some((file, self.reference.tensors.clone()));
    }

    /// It works only while the same tensors are there, with the same lengths.
    pub(super) fn load(&mut self) {
        let Some((file, saved)) = self.copies.checkpoint.take() else { return self.save() };
        let lengths = |tensors: &[Option<Array>]| {
            tensors
                .iter()
                .enumerate()
                .filter_map(|(index, it)| Some((index, it.as_ref()?.values.len())))
                .collect::<Vec<_>>()
        };
        self.open_gate();
        if self
            .agree(self.manager.load_checkpoint(file.path()), lengths(&saved) == lengths(&self.reference.tensors))
            .is_some()
        {
            for (array, saved) in self.reference.tensors.iter_mut().flatten().zip(saved.into_iter().flatten()) {
                array.values = saved.values;
            }
            self.note("loaded");
        }
    }

    fn memory_of(&self, place: &Place) -> Option<Memory> {
        self.reference.tensors[place.tensor].as_ref().map(|array| array.memory)
    }
}
