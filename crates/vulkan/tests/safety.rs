//! Safe calls that would be undefined behaviour are refused, and never reach the validation layer.

use std::sync::Arc;
use std::time::Duration;

use smallvec::smallvec;
use tickgraph_shader::{Compiler, DiskCache, Shader};
use tickgraph_vulkan::ash::vk;
use tickgraph_vulkan::{
    Descriptor, DescriptorKind, Device, DeviceError, DeviceOptions, Dispatch, Faults, Groups, HostSemaphore, LANES,
    Lane, Level, Location, Pipeline, PipelineSource, Point, RawDevice, RecordOptions, Recording, Slot, Span, Storage,
    Submission, Submitter, ValidationLog, Work,
};

const LONG: Duration = Duration::from_secs(60);
const IN_USE: Result<(), DeviceError> = Err(DeviceError::InUse);
const SLOT: Slot = Slot { set: 0, binding: 0, kind: DescriptorKind::Storage, count: 1 };
const STORE: &str = "layout(binding = 0) buffer Words { uint words[]; }; void main() { words[0] = 1; }";

/// A device under the validation layer. Any message fails the test.
struct Checked {
    device: Arc<Device>,
    log: ValidationLog,
}

impl Drop for Checked {
    fn drop(&mut self) {
        let messages = self.log.take();
        assert!(messages.is_empty() || std::thread::panicking(), "{messages:#?}");
    }
}

impl Checked {
    fn open(options: DeviceOptions) -> Self {
        let log = options.log.clone();
        Self { device: Device::open(DeviceOptions { validation: true, ..options }).unwrap(), log }
    }

    fn new() -> Self {
        Self::open(DeviceOptions::default())
    }

    fn mapped(&self) -> Arc<Storage> {
        self.device.create_buffer(1024, Location::Host, None, &"mapped").unwrap()
    }

    fn submitter(&self) -> Submitter {
        Submitter::new(self.device.clone(), LONG)
    }

    fn record(&self, lane: Lane, work: Work) -> Result<Arc<Recording>, DeviceError> {
        let levels = vec![Level { work: vec![work], ..Level::default() }];
        self.device.record(lane, levels, &RecordOptions { gather: None, barriers: true }).map(Arc::new)
    }

    /// Reads bytes 0..64 of `storage`, and writes 128..192.
    fn copy(&self, storage: &Arc<Storage>) -> Arc<Recording> {
        self.record(Lane::MAIN, Work::Copy { from: storage.span(0..64), to: storage.span(128..192) }).unwrap()
    }

    fn pipeline(&self, body: &str, slots: &[Slot], cache: Option<&DiskCache>) -> Result<(Pipeline, bool), DeviceError> {
        let module = Compiler::new(None).compile(&Shader::glsl(format!("#version 450\n{body}"))).unwrap();
        self.device.create_pipeline(
            &PipelineSource { module: &module, constants: &[], slots, subgroup_size: None, name: "test" },
            cache,
        )
    }

    fn store_pipeline(&self) -> Arc<Pipeline> {
        Arc::new(self.pipeline(STORE, &[SLOT], None).unwrap().0)
    }
}

/// A semaphore of the host's that holds work until it is dropped.
struct Gate(RawDevice, vk::Semaphore);

#[expect(unsafe_code, reason = "it plays a host program that uses Vulkan")]
impl Gate {
    fn new(gpu: &Checked) -> Self {
        let device = gpu.device.raw_device();
        let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: timeline semaphores are enabled.
        let semaphore = unsafe { device.device().create_semaphore(&info, None) }.unwrap();
        Self(device, semaphore)
    }

    fn opening(&self) -> [HostSemaphore; 1] {
        // SAFETY: it is a timeline of the device, and is destroyed only once that is idle.
        [unsafe { HostSemaphore::new(self.1, 1) }]
    }
}

#[expect(unsafe_code, reason = "it plays a host program that uses Vulkan")]
impl Drop for Gate {
    fn drop(&mut self) {
        let device = self.0.device();
        // SAFETY: the value is above the semaphore's, and no other thread uses the device.
        unsafe {
            device.signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(self.1).value(1)).unwrap();
            device.device_wait_idle().unwrap();
            device.destroy_semaphore(self.1, None);
        }
    }
}

fn submit(to: &mut Submitter, recording: &Arc<Recording>, host_waits: &[HostSemaphore]) -> Result<Point, DeviceError> {
    let recordings = smallvec![recording.clone()];
    to.submit(Submission { lane: Lane::MAIN, recordings, waits: [0; LANES], host_waits, host_signals: &[] })
}

/// Its descriptors claim that the shader leaves them alone.
fn dispatch(pipeline: &Arc<Pipeline>, spans: impl IntoIterator<Item = Span>, groups: Groups) -> Work {
    let descriptors =
        spans.into_iter().map(|span| Descriptor { span, reads: false, writes: false, skipped: 0 }).collect();
    let pipeline = pipeline.clone();
    Work::Dispatch(Dispatch {
        pipeline,
        descriptors,
        push: smallvec![],
        groups,
        unbounded: false,
        label: None,
        extras: None,
    })
}

#[track_caller]
fn assert_misuse<T>(outcome: Result<T, DeviceError>, words: &str) {
    let error = outcome.err();
    assert!(matches!(&error, Some(DeviceError::Misuse { rule }) if rule.contains(words)), "{error:?}");
}

#[test]
fn the_host_borrows_only_what_unfinished_work_leaves_free() {
    let gpu = Checked::new();
    let (storage, mut submitter, gate) = (gpu.mapped(), gpu.submitter(), Gate::new(&gpu));
    storage.write(0..64, |bytes| bytes.fill(7)).unwrap();
    let point = submit(&mut submitter, &gpu.copy(&storage), &gate.opening()).unwrap();

    assert_eq!(storage.read(0..128, |_| ()), Ok(()));
    assert_eq!(storage.write(64..128, |_| ()), Ok(()));
    assert_eq!(storage.write(63..128, |_| ()), IN_USE);
    assert_eq!(storage.read(191..1024, |_| ()), IN_USE);
    assert_eq!(gpu.mapped().write(0..1024, |_| ()), Ok(()));

    drop(gate);
    assert_eq!(submitter.wait(point, LONG), Ok(true));
    assert_eq!(storage.write(128..192, |bytes| bytes.to_vec()), Ok(vec![7; 64]));
}

#[test]
fn a_shader_claims_what_it_writes_whatever_its_descriptors_say() {
    let gpu = Checked::new();
    let (storage, mut submitter, gate) = (gpu.mapped(), gpu.submitter(), Gate::new(&gpu));
    let work = dispatch(&gpu.store_pipeline(), [storage.span(0..4)], Groups::Direct([1; 3]));
    submit(&mut submitter, &gpu.record(Lane::MAIN, work).unwrap(), &gate.opening()).unwrap();
    assert_eq!(storage.read(0..4, |_| ()), IN_USE);
}

#[test]
fn work_is_not_submitted_over_a_borrow() {
    let gpu = Checked::new();
    let (storage, mut submitter) = (gpu.mapped(), gpu.submitter());
    let copy = gpu.copy(&storage);
    let mut submit = || submit(&mut submitter, &copy, &[]).map(drop);
    assert_eq!(storage.write(0..4, |_| submit()), Ok(IN_USE));
    assert_eq!(storage.read(128..132, |_| submit()), Ok(IN_USE));
    assert_eq!(storage.read(0..128, |_| submit()), Ok(Ok(())));
}

#[test]
fn a_submission_that_failed_claims_nothing() {
    let faults = Faults::default();
    let gpu = Checked::open(DeviceOptions { faults: faults.clone(), ..DeviceOptions::default() });
    let (storage, mut submitter) = (gpu.mapped(), gpu.submitter());
    let copy = gpu.copy(&storage);
    faults.fail_creation(0);
    assert!(submit(&mut submitter, &copy, &[]).is_err());
    assert_eq!(storage.write(0..1024, |_| ()), Ok(()));
}

#[test]
fn borrows_exclude_each_other_and_end_with_a_panic() {
    let gpu = Checked::new();
    let storage = gpu.mapped();
    assert_eq!(storage.write(0..8, |_| storage.read(7..9, |_| ())), Ok(IN_USE));
    assert_eq!(storage.read(0..8, |_| storage.write(0..1, |_| ())), Ok(IN_USE));
    assert_eq!(storage.read(0..8, |_| storage.read(0..8, |_| ())), Ok(Ok(())));
    assert_eq!(storage.write(0..8, |_| storage.write(8..16, |_| ())), Ok(Ok(())));

    let panics = std::panic::AssertUnwindSafe(|| storage.write(0..8, |_| panic!("on purpose")));
    assert!(std::panic::catch_unwind(panics).is_err());
    assert_eq!(storage.write(0..u64::MAX, |bytes| bytes.len()), Ok(1024));

    let unmapped = gpu.device.create_buffer(4, Location::Device, None, &"unmapped").unwrap();
    assert_misuse(unmapped.read(0..4, |_| ()), "only mapped memory");
}

#[test]
fn pieces_are_written_around_unfinished_work() {
    let gpu = Checked::new();
    let (storage, mut submitter, gate) = (gpu.mapped(), gpu.submitter(), Gate::new(&gpu));
    let write = |offsets: [u64; 2], value: u8| {
        let bytes = [value];
        storage.write_pieces(offsets.iter().map(|&at| (at, &bytes[..])), |from, to| to.copy_from_slice(from))
    };
    let values = || [64, 200].map(|at| storage.read(at..at + 1, |bytes| bytes[0]).unwrap());
    write([200, 64], 1).unwrap();
    assert_eq!(values(), [1, 1]);

    submit(&mut submitter, &gpu.copy(&storage), &gate.opening()).unwrap();
    write([64, 200], 2).unwrap();
    assert_eq!(values(), [2, 2]);
    assert_eq!(write([64, 128], 3), IN_USE);
}

#[test]
fn work_keeps_its_bytes_after_a_loss_until_it_has_stopped() {
    let faults = Faults::default();
    let gpu = Checked::open(DeviceOptions { faults: faults.clone(), ..DeviceOptions::default() });
    let (storage, mut submitter, gate) = (gpu.mapped(), gpu.submitter(), Gate::new(&gpu));
    let point = submit(&mut submitter, &gpu.copy(&storage), &gate.opening()).unwrap();
    faults.lose_device(0);
    assert_eq!(submitter.wait(point, LONG), Err(DeviceError::Lost));
    assert_eq!(storage.read(128..192, |_| ()), Err(DeviceError::Lost));
    assert_eq!(storage.read(0..64, |_| ()), Ok(()));
    drop(gate);
    assert_eq!(storage.read(128..192, |_| ()), Ok(()));
}

#[test]
fn work_keeps_its_bytes_after_a_teardown_that_timed_out() {
    let gpu = Checked::new();
    let mut submitter = Submitter::new(gpu.device.clone(), Duration::ZERO);
    let (storage, gate) = (gpu.mapped(), Gate::new(&gpu));
    submit(&mut submitter, &gpu.copy(&storage), &gate.opening()).unwrap();
    drop(submitter);
    assert_eq!(storage.read(128..192, |_| ()), IN_USE);
    drop(gate);
    assert_eq!(storage.read(128..192, |_| ()), Ok(()));
}

#[test]
fn a_pipeline_is_checked_against_its_module_and_the_device() {
    let gpu = Checked::open(DeviceOptions { disabled: vec!["shaderFloat64".to_owned()], ..DeviceOptions::default() });
    let other = Slot { binding: 1, ..SLOT };
    let uniform = Slot { kind: DescriptorKind::Uniform, ..SLOT };
    for slots in [&[][..], &[other], &[uniform], &[SLOT, SLOT], &[other, SLOT], &[SLOT, Slot { count: 0, ..other }]] {
        assert_misuse(gpu.pipeline(STORE, slots, None), "slots suit the shader");
    }
    let array = "layout(binding = 0) buffer Words { uint word; } all[2]; void main() { all[1].word = 1; }";
    assert_misuse(gpu.pipeline(array, &[SLOT], None), "slots suit the shader");

    assert_misuse(gpu.pipeline(STORE, &[SLOT, Slot { set: 1000, ..SLOT }], None), "limits");
    let wide = "layout(local_size_x = 1024, local_size_y = 1024) in; void main() {}";
    assert_misuse(gpu.pipeline(wide, &[], None), "limits");

    let doubles = "layout(binding = 0) buffer Values { double value; }; void main() { value *= 3.0; }";
    let error = gpu.pipeline(doubles, &[SLOT], None).err();
    assert!(matches!(error, Some(DeviceError::Unsupported { feature, .. }) if feature == "shaderFloat64"));
}

#[test]
fn cache_data_goes_back_only_to_the_pipeline_that_made_it() {
    let (gpu, folder) = (Checked::new(), tempfile::tempdir().unwrap());
    let cache = DiskCache::new(folder.path());
    let was_cached = |body: &str| gpu.pipeline(body, &[SLOT], Some(&cache)).unwrap().1;
    assert_eq!([STORE, STORE, &STORE.replace("= 1", "= 2")].map(was_cached), [false, true, false]);
}

#[test]
fn invalid_work_is_not_recorded() {
    let (gpu, other) = (Checked::new(), Checked::new());
    let (storage, pipeline) = (gpu.mapped(), gpu.store_pipeline());
    let word = || [storage.span(0..4)];
    let once = || Groups::Direct([1; 3]);
    let pushes = "layout(push_constant) uniform Push { uint n; }; shared uint s; void main() { s = n; }";
    let pushes = Arc::new(gpu.pipeline(pushes, &[], None).unwrap().0);
    for (work, words) in [
        (Work::Copy { from: storage.span(0..4), to: storage.span(8..16) }, "one length"),
        (Work::Copy { from: storage.span(0..8), to: storage.span(4..12) }, "overlap"),
        (Work::Copy { from: other.mapped().span(0..4), to: storage.span(0..4) }, "same device"),
        (Work::Fill { to: storage.span(4..4), word: 0 }, "not empty"),
        (Work::Fill { to: storage.span(1..5), word: 0 }, "of words"),
        (dispatch(&pipeline, [], once()), "number of descriptors"),
        (dispatch(&pipeline, [storage.span(1..5)], once()), "limits"),
        (dispatch(&pipeline, [other.mapped().span(0..4)], once()), "same device"),
        (dispatch(&other.store_pipeline(), word(), once()), "same device"),
        (dispatch(&pipeline, word(), Groups::Direct([u32::MAX; 3])), "workgroup counts"),
        (dispatch(&pipeline, word(), Groups::Indirect(storage.span(0..8))), "workgroup counts"),
        (dispatch(&pushes, [], once()), "push constants"),
    ] {
        assert_misuse(gpu.record(Lane::MAIN, work), words);
    }
    assert_misuse(gpu.record(Lane::TRANSFER, dispatch(&pipeline, word(), once())), "cannot dispatch");
    let options = RecordOptions { gather: Some(pipeline), barriers: true };
    assert_misuse(gpu.device.record(Lane::MAIN, Vec::new(), &options), "gathering");
    assert_misuse(gpu.device.create_buffer(u64::MAX / 2, Location::Device, None, &"huge"), "largest size");
}

#[test]
fn a_recording_goes_only_to_its_own_lane_and_submitter() {
    let (gpu, other) = (Checked::new(), Checked::new());
    let (storage, mut submitter) = (gpu.mapped(), gpu.submitter());
    let elsewhere = gpu.record(Lane::TRANSFER, Work::Fill { to: storage.span(0..4), word: 0 }).unwrap();
    assert_misuse(submit(&mut submitter, &elsewhere, &[]), "lane");
    assert_misuse(submit(&mut other.submitter(), &gpu.copy(&storage), &[]), "device");
    assert_misuse(submit(&mut gpu.submitter(), &gpu.copy(&storage), &[]), "one submitter");
}
