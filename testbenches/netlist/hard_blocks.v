// The ECP5's multiplier and block RAM in the modes that Yosys uses, since it has no models of them.
`define LOW(p) p``13, p``12, p``11, p``10, p``9, p``8, p``7, p``6, p``5, p``4, p``3, p``2, p``1, p``0
`define ALL(p) p``17, p``16, p``15, p``14, `LOW(p)

module MULT18X18D (
    input `ALL(A), `ALL(B), `ALL(C), SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    output P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, P19, P18,
    output `ALL(P)
);
    wire signed [35:0] a = {{18{SIGNEDA & A17}}, `ALL(A)}, b = {{18{SIGNEDB & B17}}, `ALL(B)};
    assign {P35, P34, P33, P32, P31, P30, P29, P28, P27, P26, P25, P24, P23, P22, P21, P20, P19, P18,
            `ALL(P)} = a * b;
endmodule

module DP16KD (
    input `ALL(DIA), `LOW(ADA), CEA, OCEA, CLKA, WEA, RSTA, CSA2, CSA1, CSA0,
    input `ALL(DIB), `LOW(ADB), CEB, OCEB, CLKB, WEB, RSTB, CSB2, CSB1, CSB0,
    output `ALL(DOA), `ALL(DOB)
);
    parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18;
    localparam BYTES = DATA_WIDTH_A / 9;
    reg [8:0] bytes [0:2047];
    reg [17:0] out_a = 0, out_b = 0;
    wire [13:0] at_a = {`LOW(ADA)}, at_b = {`LOW(ADB)};
    wire [35:0] in = {`ALL(DIB), `ALL(DIA)};
    wire [10:0] first_a = at_a[13:3] & -BYTES, first_b = at_b[13:3] & -BYTES;
    assign {`ALL(DOA)} = out_a, {`ALL(DOB)} = out_b;

    integer i;
    initial begin
        if (!BYTES || DATA_WIDTH_A != DATA_WIDTH_B) $fatal(1, "no model of this block RAM mode");
        for (i = 0; i < 2048; i = i + 1) bytes[i] = i * 37;  // nothing may depend on these
    end

    // In the wider modes the lowest address bits enable the bytes. 36 bits take both ports' pins.
    always @(posedge CLKA) begin
        for (i = 0; i < BYTES; i = i + 1) begin
            if (CEA && WEA && (BYTES == 1 || at_a[i])) bytes[first_a + i] <= in[9 * i +: 9];
            if (BYTES == 4) begin
                if (CEB && i < 2) out_a[9 * i +: 9] <= bytes[first_b + i];
                if (CEB && i >= 2) out_b[9 * (i - 2) +: 9] <= bytes[first_b + i];
            end else begin
                if (CEB && WEB && (BYTES == 1 || at_b[i])) bytes[first_b + i] <= in[18 + 9 * i +: 9];
                if (CEA) out_a[9 * i +: 9] <= bytes[first_a + i];
                if (CEB) out_b[9 * i +: 9] <= bytes[first_b + i];
            end
        end
    end
endmodule
