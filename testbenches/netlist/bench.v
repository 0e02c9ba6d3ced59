// Replays the driver's register writes, serves memory until the interrupt, and saves that memory.
module bench;
    parameter WORDS = 1, WRITES = 1, MOST_CYCLES = 1;
    reg clk = 0, rst = 1;
    always #5 clk = !clk;

    reg [31:0] memory [0:WORDS-1];
    reg [63:0] writes [0:WRITES-1];
    integer cycle = 0, written = 0;
    reg reading = 0, writing = 0, bvalid = 0;
    reg [29:0] read_at = 0, write_at = 0;
    reg [7:0] reads_left = 0;
    wire irq, register_taken, arvalid, rready, awvalid, wvalid, wlast;
    wire [31:0] araddr, awaddr, wdata;
    wire [7:0] arlen;
    wire [3:0] wstrb;
    wire asks = !rst && written < WRITES;
    wire [63:0] access = asks ? writes[written] : 0;
    wire [31:0] mask = {{8{wstrb[3]}}, {8{wstrb[2]}}, {8{wstrb[1]}}, {8{wstrb[0]}}};

    openane engine (
        .clk(clk), .rst(rst), .irq(irq),
        .s_axil_awaddr(access[49:32]), .s_axil_awprot(3'd0), .s_axil_awvalid(asks),
        .s_axil_awready(register_taken), .s_axil_wdata(access[31:0]), .s_axil_wstrb(4'hf),
        .s_axil_wvalid(asks), .s_axil_bready(1'b1), .s_axil_araddr(18'd0), .s_axil_arprot(3'd0),
        .s_axil_arvalid(1'b0), .s_axil_rready(1'b1),
        .m_axi_araddr(araddr), .m_axi_arlen(arlen), .m_axi_arvalid(arvalid),
        .m_axi_arready(!reading), .m_axi_rid(1'b0), .m_axi_rdata(memory[read_at]),
        .m_axi_rresp(2'd0), .m_axi_rlast(reads_left == 0), .m_axi_rvalid(reading),
        .m_axi_rready(rready), .m_axi_awaddr(awaddr), .m_axi_awvalid(awvalid),
        .m_axi_awready(!writing), .m_axi_wdata(wdata), .m_axi_wstrb(wstrb), .m_axi_wlast(wlast),
        .m_axi_wvalid(wvalid), .m_axi_wready(writing), .m_axi_bid(1'b0), .m_axi_bresp(2'd0),
        .m_axi_bvalid(bvalid)
    );

    initial begin
        $readmemh("before.hex", memory);
        $readmemh("writes.hex", writes);
    end

    always @(posedge clk) begin
        cycle <= cycle + 1;
        rst <= cycle < 4;
        if (!rst) begin
            if (register_taken) written <= written + 1;
            if (!reading) {reading, read_at, reads_left} <= {arvalid, arvalid ? araddr[31:2] : 30'd0, arlen};
            else if (rready) {reading, read_at, reads_left} <= {|reads_left, read_at + 30'd1, reads_left - 8'd1};
            bvalid <= writing && wvalid && wlast;
            if (!writing) {writing, write_at} <= {awvalid, awaddr[31:2]};
            else if (wvalid) begin
                memory[write_at] <= memory[write_at] & ~mask | wdata & mask;
                {writing, write_at} <= {!wlast, write_at + 30'd1};
            end
            if (irq || cycle == MOST_CYCLES) begin
                $writememh("after.hex", memory);
                $display("%0d cycles", cycle);
                $finish;
            end
        end
    end
endmodule
