//! A plugin from outside the built-in set. It sits below the OpenCL plugin, and for each `clFinish`
//! records a call of its own, a range, and work that another thread submits for the program's call.

use std::ffi::c_void;
use std::sync::OnceLock;

use prof_abi::*;

const BACKEND: &str = "under";
const FINISH_SLOT: usize = 47;

#[derive(Default)]
struct Under;

export_plugin!(Under);

impl Plugin for Under {
    fn info(&self) -> Info {
        let label = OptionInfo {
            name: "label".into(),
            help: "The ranges' name".into(),
            default: OptionValue::Text("wait".into()),
        };
        Info {
            name: BACKEND.into(),
            version: "1.2.3".into(),
            summary: "A test plugin".into(),
            options: vec![label],
        }
    }

    fn arm(&self, launch: &Launch, _: Machine) -> Result<Vec<Variable>, String> {
        match &launch.options["label"] {
            OptionValue::Text(label) if label == "panic when armed" => panic!("as asked"),
            OptionValue::Text(label) if label == "hang when armed" => loop {
                std::thread::park();
            },
            OptionValue::Text(label) => Ok(vec![
                Variable::prepend("OPENCL_LAYERS", &launch.library, ':'),
                Variable::set("UNDER_LABEL", label),
            ]),
            _ => Err("the host gave an option of the wrong type".into()),
        }
    }
}

const DEVICE_UPTIME_NS: u64 = 3_000_000_000_000;

type Finish = extern "C" fn(queue: usize) -> i32;
static NEXT: OnceLock<Finish> = OnceLock::new();

static CALLS: Kind = Kind::new(BACKEND, "call", &[]);
static RANGES: Kind = Kind::new(BACKEND, "range", &[]);
static KERNELS: Kind = Kind::new(BACKEND, "kernel", &[Field::number("answer")]);

extern "C" fn finish(queue: usize) -> i32 {
    let (next, Some(recorder)) = (NEXT.wait(), Recorder::open()) else { return NEXT.wait()(queue) };
    let label = std::env::var("UNDER_LABEL").unwrap_or_default();
    let (outer, host_ns) = (recorder.hand_off(), recorder.now_ns());
    let range = recorder.begin_range(recorder.name(&RANGES, &label), &[]);
    let call = recorder.enter(recorder.name(&CALLS, "underFinish"));
    let status = next(queue);
    call.leave(status);
    let (has_valid_sample, has_zero_sample) = (label != "only zero", label.ends_with(" zero"));
    let elsewhere = move || {
        recorder.end_range(range);
        let device = recorder.device(BACKEND, 0, "imaginary");
        let work = recorder.submit(
            recorder.name(&KERNELS, "_Z5underi.kd"),
            recorder.queue(device, "only"),
            outer,
            &[42],
        );
        let (clock, start) = (DeviceClock::new(device), DEVICE_UPTIME_NS);
        if has_valid_sample {
            clock.observe(recorder, start, host_ns);
        }
        if has_zero_sample {
            clock.observe(recorder, 0, recorder.now_ns());
        }
        recorder.complete(work, &DeviceTimes { start, end: start + 250, ..DeviceTimes::default() });
    };
    recorder.guard(BACKEND, || {
        std::thread::spawn(elsewhere).join().unwrap();
        assert_ne!(label, "panic in the program");
    });
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(_: u32, _: usize, value: *mut c_void, _: *mut usize) -> i32 {
    // SAFETY: loaders ask only for the layer interface's version, which is a `u32`.
    unsafe { value.cast::<u32>().write(100) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    _: u32,
    next: *const Finish,
    slots: *mut u32,
    own: *mut *const Option<Finish>,
) -> i32 {
    static TABLE: [Option<Finish>; FINISH_SLOT + 1] = {
        let mut table = [None; FINISH_SLOT + 1];
        table[FINISH_SLOT] = Some(finish as Finish);
        table
    };
    // SAFETY: the loader passes its whole table, and places for both results.
    unsafe {
        NEXT.get_or_init(|| *next.add(FINISH_SLOT));
        (*slots, *own) = (TABLE.len() as u32, TABLE.as_ptr());
    }
    0
}
