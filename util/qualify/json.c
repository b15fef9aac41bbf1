/* Text that is cut short or malformed has no more values, and is never read past its end. */
#include "util/qualify/json.h"

#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

static const char *past_spaces(const char *text)
{
	return text + strspn(text, SPACES);
}

/* Returns what follows the sign, if that comes next. */
static const char *past_sign(const char *text, char sign)
{
	return text && *past_spaces(text) == sign ? past_spaces(past_spaces(text) + 1) : NULL;
}

static const char *past_string(const char *text)
{
	for (text++; *text != '"'; text++)
		if (!*text || (*text == '\\' && !*++text))
			return NULL;
	return text + 1;
}

static const char *past_value(const char *text)
{
	size_t depth = 0;

	if (text && !strchr("\"[{", *text))
		return text + strcspn(text, ",]}");
	while (text && *text) {
		depth += *text == '[' || *text == '{';
		depth -= *text == ']' || *text == '}';
		text = *text == '"' ? past_string(text) : text + 1;
		if (!depth)
			return text;
	}
	return NULL;
}

const char *json_member(const char *object, const char *name)
{
	for (const char *key = past_sign(object, '{'); key && *key == '"';) {
		const char *value = past_sign(past_string(key), ':');

		if (json_is_text(key, name))
			return value;
		key = json_next(value);
	}
	return NULL;
}

const char *json_first(const char *array)
{
	const char *element = past_sign(array, '[');

	return element && *element != ']' ? element : NULL;
}

const char *json_next(const char *element)
{
	return past_sign(past_value(element), ',');
}

/* text_write_json uses \u only for control characters, and for bytes that were not UTF-8. */
static char unescape(const char **text)
{
	char letter = *(*text)++, digits[5] = "";
	long code;

	if (letter != 'u' || strspn(*text, "0123456789abcdef") < 4)
		return letter;
	code = strtol(memcpy(digits, *text, 4), NULL, 16);
	*text += 4;
	return (char)(code && code < 0x80 ? code : '?');
}

bool json_text(const char *value, char *text, size_t size)
{
	size_t length = 0;

	*text = '\0';
	if (!value || *value != '"' || !past_string(value))
		return false;
	for (value++; *value != '"' && length < size; length++) {
		text[length] = *value++;
		if (text[length] == '\\')
			text[length] = unescape(&value);
	}
	text[length < size ? length : 0] = '\0';
	return length < size;
}

bool json_is_text(const char *value, const char *expected)
{
	char text[256];

	return json_text(value, text, sizeof(text)) && strcmp(text, expected) == 0;
}
