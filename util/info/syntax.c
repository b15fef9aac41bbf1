/* Each value is quoted, so that a path stays text. */
#include "util/info/syntax.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "util/common/fatal.h"
#include "util/common/text.h"

/* A setting is `set`, its name, `between`, its value and `after`. */
struct syntax {
	const char *name;
	void (*quote)(FILE *file, const char *text);
	const char *set;
	const char *between;
	const char *after;
	/* Around a name that is unset. */
	const char *unset;
	const char *after_unset;
	/* Before the first, between two, and after the last. */
	const char *start;
	const char *separator;
	const char *end;
};

static void quote_for_csh(FILE *file, const char *text)
{
	fputc('\'', file);
	for (; *text; text++) {
		if (*text == '\n')
			fputs("\\\n", file);
		else if (strchr("'!\\", *text))
			fprintf(file, "'\\%c'", *text);
		else
			fputc(*text, file);
	}
	fputc('\'', file);
}

static void quote_for_tcl(FILE *file, const char *text)
{
	fputc('"', file);
	for (; *text; text++) {
		if (iscntrl((unsigned char)*text))
			fprintf(file, "\\%03o", *text);
		else
			fprintf(file, "%s%c", strchr("\"$[]{}\\", *text) ? "\\" : "", *text);
	}
	fputc('"', file);
}

static void quote_for_lua(FILE *file, const char *text)
{
	fputc('"', file);
	for (; *text; text++) {
		if (iscntrl((unsigned char)*text) || strchr("\"\\", *text))
			fprintf(file, "\\%03d", *text);
		else
			fputc(*text, file);
	}
	fputc('"', file);
}

static const struct syntax syntaxes[] = {
	{"sh", text_write_shell, "export ", "=", "", "unset ", "", "", "\n", "\n"},
	{"csh", quote_for_csh, "setenv ", " ", ";", "unsetenv ", ";", "", "\n", "\n"},
	{"tcl", quote_for_tcl, "setenv ", " ", "", "unsetenv ", "", "#%Module\n", "\n", "\n"},
	{"lua", quote_for_lua, "setenv(\"", "\", ", ")", "unsetenv(\"", "\")", "", "\n", "\n"},
	{"json", text_write_json, "  \"", "\": ", "", "  \"", "\": null", "{\n", ",\n", "\n}\n"},
};

const struct syntax *syntax_named(const char *name)
{
	for (size_t i = 0; i < sizeof(syntaxes) / sizeof(*syntaxes); i++)
		if (!strcasecmp(syntaxes[i].name, name))
			return &syntaxes[i];
	fatal(EXIT_MISUSE, "--format takes sh, csh, tcl, lua or json, not \"%.40s\"", name);
}

void syntax_print(const struct syntax *syntax, size_t index, const char *name, const char *value)
{
	fputs(index ? syntax->separator : syntax->start, stdout);
	if (!value) {
		printf("%s%s%s", syntax->unset, name, syntax->after_unset);
		return;
	}
	printf("%s%s%s", syntax->set, name, syntax->between);
	syntax->quote(stdout, value);
	fputs(syntax->after, stdout);
}

void syntax_finish(const struct syntax *syntax)
{
	fputs(syntax->end, stdout);
}
