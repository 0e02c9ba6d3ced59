// The memory behind the engine's AXI4 port: its contents and its timing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

struct Timing {
    uint32_t bytes_per_cycle;  // for reads and writes together
    uint32_t latency;          // from an address to its first data, or to a write's response
    int64_t stall_seed;        // every channel also pauses at random, unless this is negative
};

template <class Top>
class Memory {
    static constexpr uint32_t BEAT = BUS_BYTES;
    static constexpr uint8_t DECODE_ERROR = 3;
    static constexpr size_t MOST_BURSTS = 256;

    struct Burst {
        uint64_t due;
        uint32_t address, beats;
        bool failed;
    };
    struct Beat {
        uint8_t data[BEAT];
        uint64_t strobes;
    };

    const Timing timing;
    std::mt19937_64 random;
    std::deque<Burst> reads, writes, responses;
    std::deque<Beat> written;
    uint64_t now = 0;
    uint32_t budget = 0, stall_rates[5] = {};
    bool read_waits = false, response_waits = false, writes_first = false;

    bool holds(uint32_t address) const { return uint64_t{address} + BEAT <= bytes.size(); }

    bool stalls(int channel) { return timing.stall_seed >= 0 && random() % 8 < stall_rates[channel]; }

    void offer_read(Top& top) {
        if (read_waits || reads.empty() || reads.front().due > now || budget < BEAT || stalls(0)) return;
        const Burst& burst = reads.front();
        if (holds(burst.address)) std::memcpy(&top.m_axi_rdata, &bytes[burst.address], BEAT);
        top.m_axi_rresp = holds(burst.address) ? 0 : DECODE_ERROR;
        top.m_axi_rlast = burst.beats == 1;
        read_waits = writes_first = true;
        budget -= BEAT;
    }

    void accept_write(Top& top) {
        top.m_axi_wready = top.m_axi_wvalid && budget >= BEAT && !stalls(1);
        if (!top.m_axi_wready) return;
        budget -= BEAT;
        writes_first = false;
    }

    void store() {
        for (; !writes.empty() && !written.empty(); written.pop_front()) {
            Burst& burst = writes.front();
            const Beat& beat = written.front();
            burst.failed |= !holds(burst.address);
            for (uint32_t i = 0; i < BEAT && holds(burst.address); i++)
                if (beat.strobes >> i & 1) bytes[burst.address + i] = beat.data[i];
            burst.address += BEAT;
            if (--burst.beats) continue;
            burst.due = now + timing.latency;
            responses.push_back(burst);
            writes.pop_front();
        }
    }

public:
    std::vector<uint8_t> bytes;

    explicit Memory(Timing timing) : timing(timing), random(timing.stall_seed) {}

    // Set the engine's inputs for this cycle.
    void drive(Top& top) {
        if (timing.stall_seed >= 0 && now % 256 == 0)
            for (uint32_t& rate : stall_rates) rate = random() % 2 * (random() % 8);
        budget = std::min(budget, BEAT) + timing.bytes_per_cycle;
        if (writes_first) {
            accept_write(top);
            offer_read(top);
        } else {
            offer_read(top);
            accept_write(top);
        }
        top.m_axi_rvalid = read_waits;
        top.m_axi_arready = reads.size() < MOST_BURSTS && !stalls(2);
        top.m_axi_awready = !stalls(3);
        response_waits |= !responses.empty() && responses.front().due <= now && !stalls(4);
        top.m_axi_bvalid = response_waits;
        top.m_axi_bresp = response_waits && responses.front().failed ? DECODE_ERROR : 0;
    }

    // Act on the handshakes at this cycle's clock edge.
    void sample(const Top& top) {
        if (top.m_axi_arvalid && top.m_axi_arready)
            reads.push_back({now + timing.latency, top.m_axi_araddr, top.m_axi_arlen + 1u, false});
        if (top.m_axi_awvalid && top.m_axi_awready)
            writes.push_back({0, top.m_axi_awaddr, top.m_axi_awlen + 1u, false});
        if (top.m_axi_wvalid && top.m_axi_wready) {
            Beat& beat = written.emplace_back();
            std::memcpy(beat.data, &top.m_axi_wdata, BEAT);
            beat.strobes = top.m_axi_wstrb;
        }
        if (read_waits && top.m_axi_rready) {
            read_waits = false;
            reads.front().address += BEAT;
            if (!--reads.front().beats) reads.pop_front();
        }
        if (response_waits && top.m_axi_bready) {
            response_waits = false;
            responses.pop_front();
        }
        store();
        now++;
    }
};
