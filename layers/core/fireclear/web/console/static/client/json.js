// JSON that loses no digit of a condition, although JavaScript's numbers would.

/** JSON as a person typed it. The server reads it exactly, and refuses a repeated key. */
export class Verbatim {
  constructor(text) {
    JSON.parse(text);
    this.text = text;
  }
}

export function encode(fields) {
  const members = Object.entries(fields).map(
    ([name, value]) =>
      `${JSON.stringify(name)}:${value instanceof Verbatim ? value.text : JSON.stringify(value)}`,
  );
  return `{${members.join(",")}}`;
}

/** An integer that is too long stays text, which a condition reads the same way. */
export const decode = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value,
  );
