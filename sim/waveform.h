// Writes the signals of the chosen tasks to a waveform file.
#pragma once

#include <cstdint>

#if VM_TRACE_FST
#include "verilated_fst_c.h"
using TraceFile = VerilatedFstC;
#else
#include "verilated_vcd_c.h"
using TraceFile = VerilatedVcdC;
#endif

class Waveform {
    static constexpr uint64_t HALF_CYCLE_PS = 500;  // so that a nanosecond is a cycle

    TraceFile file;
    uint64_t time = 0;
    uint32_t first = 0, last = 0;

public:
    // The idle engine shows a task number above all real ones.
    template <class Top>
    bool open(Top& top, const char* path, uint32_t first_task, uint32_t last_task) {
        first = first_task;
        last = last_task;
        top.trace(&file, 99);
        file.set_time_unit("1ps");
        file.set_time_resolution("1ps");
        file.open(path);
        if (file.isOpen()) file.dump(time);
        return file.isOpen();
    }

    void record(uint32_t task) {
        time += HALF_CYCLE_PS;
        if (file.isOpen() && first <= task && task <= last) file.dump(time);
    }
};
