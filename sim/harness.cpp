// The clock loop and the host's register bus, as a C library that Python loads.

#include <memory>
#include <new>
#include <string>

#include "Vopenane.h"
#include "memory.h"
#if VM_COVERAGE
#include "verilated_cov.h"
#endif
#if VM_TRACE
#include "waveform.h"
#endif

namespace {

constexpr int ACCESS_CYCLES = 1000;  // after which a register access is given up
constexpr uint32_t WIDEST_BEAT = 64;

thread_local std::string* failure_of_running = nullptr;

struct Simulator {
    VerilatedContext context;
    std::unique_ptr<Vopenane> top;
    Memory<Vopenane> memory;
    std::string failure;  // the message of the first assertion that failed
#if VM_TRACE
    Waveform waveform;
#endif

    explicit Simulator(Timing timing) : memory(timing) {
        context.threads(1);
        context.traceEverOn(VM_TRACE);
        top = std::make_unique<Vopenane>(&context, "");
        top->rst = 1;
        tick();  // one cycle is all that the manual asks for
        top->rst = 0;
    }

    void record() {
#if VM_TRACE
        waveform.record();
#endif
    }

    // One cycle. `before_edge` sees the outputs as the clock edge does.
    template <class Observer>
    void tick(Observer before_edge) {
        failure_of_running = &failure;
        Verilated::threadContextp(&context);  // any thread may run any simulator
        memory.drive(*top);
        top->clk = 0;
        top->eval();
        record();
        if (!top->rst) memory.sample(*top);
        before_edge();
        top->clk = 1;
        top->eval();
        record();
    }

    void tick() { tick([] {}); }
};

}  // namespace

// The design calls this. See assertions.sv.
extern "C" void ane_fail(const char* message) {
    if (failure_of_running->empty()) *failure_of_running = message;
}

#pragma GCC visibility push(default)
extern "C" {

Simulator* ane_open(uint32_t bytes_per_cycle, uint32_t latency, int64_t stall_seed) {
    return new Simulator({bytes_per_cycle, latency, stall_seed});
}

void ane_close(Simulator* sim) {
    Verilated::threadContextp(&sim->context);  // this thread's may be another's, or gone
    delete sim;
}

#if VM_TRACE
bool ane_trace(Simulator* sim, const char* path, const Selection* selection, const char* scopes) {
    sim->waveform.open(*sim->top, path, *selection, scopes);
    return sim->waveform.is_open();
}

void ane_name_tasks(Simulator* sim, const char* names) { sim->waveform.name_tasks(names); }

// Both return the errno of a write to the waveform that failed, or 0.
int ane_trace_error(Simulator* sim) { return sim->waveform.error; }

int ane_end_trace(Simulator* sim, View* view) {
    sim->waveform.close();
    *view = sim->waveform.view;
    return sim->waveform.error;
}
#endif

#if VM_COVERAGE
void ane_write_coverage(Simulator* sim, const char* path) { sim->context.coveragep()->write(path); }
#endif

// Replace the memory by zeros, in whole beats. Returns null if there is no room.
uint8_t* ane_map_memory(Simulator* sim, uint64_t size) {
    try {
        sim->memory.bytes.assign((std::max<uint64_t>(size, 1) + WIDEST_BEAT - 1) / WIDEST_BEAT * WIDEST_BEAT, 0);
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
    return sim->memory.bytes.data();
}

// Both accesses return -1 if the engine does not answer.
int64_t ane_read(Simulator* sim, uint32_t address) {
    Vopenane& top = *sim->top;
    top.s_axil_araddr = address;
    top.s_axil_arvalid = top.s_axil_rready = 1;
    int64_t value = -1;
    for (int i = 0; i < ACCESS_CYCLES && value < 0; i++) {
        bool taken = false;
        sim->tick([&] {
            taken = top.s_axil_arready;
            if (top.s_axil_rvalid) value = top.s_axil_rdata;
        });
        if (taken) top.s_axil_arvalid = 0;
    }
    return value;
}

int64_t ane_write(Simulator* sim, uint32_t address, uint32_t value) {
    Vopenane& top = *sim->top;
    top.s_axil_awaddr = address;
    top.s_axil_wdata = value;
    top.s_axil_wstrb = 0xF;
    top.s_axil_awvalid = top.s_axil_wvalid = top.s_axil_bready = 1;
    bool answered = false;
    for (int i = 0; i < ACCESS_CYCLES && !answered; i++) {
        bool address_taken = false, data_taken = false;
        sim->tick([&] {
            address_taken = top.s_axil_awready;
            data_taken = top.s_axil_wready;
            answered = top.s_axil_bvalid;
        });
        if (address_taken) top.s_axil_awvalid = 0;
        if (data_taken) top.s_axil_wvalid = 0;
    }
    return answered ? 0 : -1;
}

// Run for `cycles`, or until the interrupt or a failed assertion.
void ane_run(Simulator* sim, uint32_t cycles) {
    while (cycles-- && !sim->top->irq && sim->failure.empty()) sim->tick();
}

const char* ane_failure(Simulator* sim) { return sim->failure.c_str(); }

}
#pragma GCC visibility pop
