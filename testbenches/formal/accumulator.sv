// The accumulator never wraps, and saturation sticks with the sign of the first overflow.
module properties (input clk, add, first, input signed [34:0] term);
  localparam signed [63:0] LIMIT = 64'sd1 << 31;
  wire signed [35:0] total, running;
  dut dut (.clk, .rst(1'b0), .term({term[34], term}), .add, .first, .capture(1'b1), .total, .running);

  // The same sum with room to spare, which stops at its first step out of range.
  reg signed [63:0] exact = 0;
  reg started = 0;
  wire outside = exact >= LIMIT || exact < -LIMIT;

  always @(posedge clk) begin
    started <= 1;
    if (add && first) exact <= term;
    else if (add && !outside) exact <= exact + term;

    assert (running == exact);
    if (started) begin
      assert (total == $past(exact));
      if ($past(outside) && !$past(add && first)) assert ($stable(running));
      cover (exact == LIMIT - 1 && $past(add && !first));
      cover (exact == -LIMIT - 1 && $past(exact) == -LIMIT);
      cover ($past(exact) >= LIMIT && $past(add && term < 0) && outside);
      cover ($past(outside) && !outside);
    end
  end
endmodule
