# The table and the chart of scripts/compare, from its rows.

def short: if . >= 100 then round else pow(10; 2 - (log10 | floor)) as $scale | (. * $scale | round) / $scale end;
def in_order: sort_by(.where);

def table:
	"| Where | Case | Unit | Ratchet | Against | Its figure | Ratio |", "|---|---|---|---|---|---|---|",
	(in_order[] | "| \(.where) | \(.case) | \(.unit | sub("us"; "µs")) | \(.own | short) | \(.against) | \(.other | short) | \(.ratio | short) |");

# Bars on a logarithmic axis, which lead to the right where Ratchet is the faster.
def chart:
	def x: 470 + 42 * log2 | round;
	def label_at($x; $y; $anchor): "<text x=\"\($x)\" y=\"\($y)\" text-anchor=\"\($anchor)\">\(@html)</text>";
	[in_order[] | select(.against | test("^(bare-|MPICH)") | not) | .gain = if .unit == "us" then 1 / .ratio else .ratio end] |
	(length * 18 + 60) as $height |
	"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"820\" height=\"\($height)\" font-family=\"sans-serif\" font-size=\"12\">",
	"<rect width=\"100%\" height=\"100%\" fill=\"white\"/>",
	("Ratchet's speed, as a multiple of its peer's" | label_at(470; 16; "middle")),
	(0.25, 1, 4, 16, 64 | x as $x |
		"<path d=\"M\($x) 26V\($height - 24)\" stroke=\"\(if . == 1 then "black" else "#ddd" end)\"/>",
		("\(.)x" | label_at($x; $height - 8; "middle"))),
	(to_entries[] | (.key * 18 + 32) as $y | .value | ([.gain, 1] | map(x) | sort) as [$left, $right] |
		"<rect x=\"\($left)\" y=\"\($y)\" width=\"\($right - $left)\" height=\"12\" fill=\"\(if .gain < 1 then "#d55e00" else "#0072b2" end)\"/>",
		("\(.where), \(.case), against \(.against)" | label_at(8; $y + 10; "start")),
		("\(.gain | short)x" | label_at($right + 4; $y + 10; "start"))),
	"</svg>";
