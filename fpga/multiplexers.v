// A Yosys techmap. A four-way multiplexer fits one ECP5 slice, where ABC would use three LUT4s.
module \$_MUX4_ (input A, B, C, D, S, T, output Y);
    wire low, high;
    LUT4 #(.INIT(16'hFC0C)) first (.A(1'b0), .B(A), .C(S), .D(B), .Z(low));
    LUT4 #(.INIT(16'hFC0C)) second (.A(1'b0), .B(C), .C(S), .D(D), .Z(high));
    PFUMX either (.BLUT(low), .ALUT(high), .C0(T), .Z(Y));
endmodule
