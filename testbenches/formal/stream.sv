// A block between two streams, `i` and `o`, holds its offer, and gives one result for each input.
module properties (input clk, i_valid, o_ready, input [`IN_BITS-1:0] i_payload);
  `include "protocols.svh"
  wire i_ready, o_valid;
  wire [`OUT_BITS-1:0] o_payload;
  dut dut (.clk, .rst(1'b0), .i_valid, .i_ready, .i_payload, .o_valid, .o_ready, .o_payload);

  reg [4:0] inside_it = 0;
  always @(posedge clk) begin
    inside_it <= inside_it + (i_valid && i_ready) - (o_valid && o_ready);
    `HOLDS(assert, o_valid, o_ready, o_payload);
    assert (inside_it <= `CAPACITY && o_valid <= inside_it);
    assert (i_ready || inside_it != 0);
    cover (inside_it == `CAPACITY && !i_ready);
  end
endmodule
