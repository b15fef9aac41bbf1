# The tables and the charts of scripts/compare and scripts/compare-mpi, from their rows.

def short: if . >= 100 then round else pow(10; 2 - (log10 | floor)) as $scale | (. * $scale | round) / $scale end;
def label_at($x; $y; $anchor): "<text x=\"\($x)\" y=\"\($y)\" text-anchor=\"\($anchor)\">\(@html)</text>";
def start($width; $height):
	"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"\($width)\" height=\"\($height)\" font-family=\"sans-serif\" font-size=\"12\">",
	"<rect width=\"100%\" height=\"100%\" fill=\"white\"/>";
def gain: if .unit == "us" then 1 / .ratio else .ratio end;
def in_order: sort_by(.where);

def table:
	"| Where | Case | Unit | Ratchet | Against | Its figure | Ratio |", "|---|---|---|---|---|---|---|",
	(in_order[] | "| \(.where) | \(.case) | \(.unit | sub("us"; "µs")) | \(.own | short) | \(.against) | \(.other | short) | \(.ratio | short) |");

# Bars on a logarithmic axis, which lead to the right where Ratchet is the faster.
def chart:
	def x: 470 + 42 * log2 | round;
	[in_order[] | select(.against | test("^(bare-|MPICH)") | not) | .gain = gain] |
	(length * 18 + 60) as $height |
	start(820; $height),
	("Ratchet's speed, as a multiple of its peer's" | label_at(470; 16; "middle")),
	(0.25, 1, 4, 16, 64 | x as $x |
		"<path d=\"M\($x) 26V\($height - 24)\" stroke=\"\(if . == 1 then "black" else "#ddd" end)\"/>",
		("\(.)x" | label_at($x; $height - 8; "middle"))),
	(to_entries[] | (.key * 18 + 32) as $y | .value | ([.gain, 1] | map(x) | sort) as [$left, $right] |
		"<rect x=\"\($left)\" y=\"\($y)\" width=\"\($right - $left)\" height=\"12\" fill=\"\(if .gain < 1 then "#d55e00" else "#0072b2" end)\"/>",
		("\(.where), \(.case), against \(.against)" | label_at(8; $y + 10; "start")),
		("\(.gain | short)x" | label_at($right + 4; $y + 10; "start"))),
	"</svg>";

# A panel for each rail, and in it a line for each operation. Both axes are logarithmic.
def sweep_chart:
	def y: 250 - 32 * ([([., 0.25] | max), 64] | min | log2) | round;
	["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#444"] as $colours |
	(map(.case) | unique) as $cases |
	start(900; 370),
	("Ratchet's speed at each size, as a multiple of the best stock provider's" | label_at(450; 16; "middle")),
	($cases | to_entries[] | (200 + .key * 110) as $x |
		"<path d=\"M\($x) 356h18\" stroke=\"\($colours[.key])\" stroke-width=\"2\"/>", (.value | label_at($x + 22; 360; "start"))),
	(group_by(.where) | to_entries[] | (50 + .key * 440) as $left | .value |
		def x: $left + 16 * (log2 - 3) | round;
		(.[0].where | label_at($left + 184; 44; "middle")),
		(0.25, 0.5, 1, 2, 4, 16, 64 | y as $y |
			"<path d=\"M\($left) \($y)h368\" stroke=\"\(if . == 1 then "black" else "#ddd" end)\"/>",
			("\(.)x" | label_at($left - 6; $y + 4; "end"))),
		([8, "8 B"], [1024, "1 KiB"], [65536, "64 KiB"], [1048576, "1 MiB"], [67108864, "64 MiB"] |
			(.[0] | x) as $x | .[1] | label_at($x; 332; "middle")),
		(group_by(.case)[] | .[0].case as $case |
			"<polyline fill=\"none\" stroke-width=\"2\" stroke=\"\($colours[$cases | index($case)])\" points=\"\(
				map(select(.ratio) | "\(.bytes | x),\(gain | y)") | join(" "))\"/>")),
	"</svg>";

# NWChem's time on two hosts, from each contender's median.
def nwchem_chart:
	map(select(.hosts == "2" and .case == "NWChem")) | sort_by(-.figure) | .[0].figure as $longest |
	start(640; length * 26 + 34),
	("NWChem's CCSD(T) on two hosts, in seconds" | label_at(8; 16; "start")),
	(to_entries[] | (.key * 26 + 28) as $y | .value | (320 * .figure / $longest | round) as $width |
		(.name + (if .side == "own" then " with Ratchet" else "" end) | label_at(262; $y + 14; "end")),
		"<rect x=\"270\" y=\"\($y)\" width=\"\($width)\" height=\"20\" fill=\"\(if .side == "own" then "#0072b2" else "#aaa" end)\"/>",
		(.figure | short | tostring | label_at(276 + $width; $y + 14; "start"))),
	"</svg>";

def mpi_table:
	"| Hosts | Case | Best rival | Its time | Layer on MPICH | Speed-up | Layer on Open MPI 4.1 | Speed-up |", "|---|---|---|---|---|---|---|---|",
	(group_by(.hosts, .case)[] | (map(select(.side == "other")) | min_by(.figure)) as $best |
		"| \($best.hosts) | \($best.case) | \($best.name) | \($best.figure | short) | " +
			(map(select(.side == "own") | "\(.figure | short) | \($best.figure / .figure | short)") | join(" | ")) + " |");
