# The rules of check-layers. It prints each breach, and fails if there is one.

BEGIN {
	CIRCLE_MAX = 4
	SOURCES_MAX = 16
}

function folder(path) {
	sub(/\/[^\/]*$/, "", path)
	return path
}

function complain(text) {
	print "layers: " text
	failed = 1
}

function check_direction(from, verb, to) {
	if (folder(from) in depth && folder(to) in depth && depth[folder(to)] < depth[folder(from)])
		complain(from " " verb " " to ", which is above it")
}

function visit(start, module,    callees, count, i) {
	count = split(calls[module], callees)
	for (i = 1; i <= count; i++)
		if (!((start, callees[i]) in reaches)) {
			reaches[start, callees[i]]
			visit(start, callees[i])
		}
}

function check_circle(module,    other, circle, size) {
	for (other in source)
		if ((module, other) in reaches && (other, module) in reaches) {
			circle = circle " " other
			size++
			in_circle[other]
		}
	if (size > CIRCLE_MAX)
		complain(size " files call each other in a circle:" circle)
}

$1 == "layer" { depth[$2] = ++layer_count }
$1 == "source" { source[$2]; sources_in[folder($2)]++ }
$1 == "defines" && $2 in source { definer[$3] = $2 }
$1 == "uses" && $2 in source { uses[$2, $3] }

$1 == "include" && $2 ~ /^util\// && $3 !~ /^(util|prov\/common)\// {
	complain($2 " includes " $3 ", but util/ shares only prov/common/ and the public header")
}
$1 == "include" && $2 !~ /^util\// {
	if (!(folder($2) in depth && folder($3) in depth))
		complain($2 " includes " $3 ", and one of their folders is not in docs/architecture.md")
	check_direction($2, "includes", $3)
}

END {
	for (name in sources_in) {
		if (!(name in depth))
			complain(name " is not in docs/architecture.md")
		if (sources_in[name] > SOURCES_MAX)
			complain(name " has " sources_in[name] " .c files, and may have " SOURCES_MAX)
	}
	for (use in uses) {
		split(use, part, SUBSEP)
		if (part[2] in definer) {
			check_direction(part[1], "uses " part[2] " from", definer[part[2]])
			calls[part[1]] = calls[part[1]] " " definer[part[2]]
			call_count++
		}
	}
	if (!call_count)
		complain("the objects show no calls")
	for (module in source)
		visit(module, module)
	for (module in source)
		if (!(module in in_circle))
			check_circle(module)
	exit failed
}
