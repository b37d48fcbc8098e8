// Ways to show a message's body.

export function fromBase64(encoded: string): Uint8Array {
  return Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
}

/** Returns undefined for binary data. A truncated body may end within a character. */
export function asText(body: Uint8Array, truncated: boolean): string | undefined {
  if (body.some((byte) => byte < 9)) return undefined;
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(body, { stream: truncated });
  } catch {
    return undefined;
  }
}

const deepestIndent = 32;

/** Indents JSON token by token, since parsing and printing it would round large numbers and drop repeated keys. */
export function asIndentedJSON(text: string): string | undefined {
  try {
    if (typeof JSON.parse(text) !== "object") return undefined;
  } catch {
    return undefined;
  }
  let depth = 0;
  const newline = (): string => `\n${"  ".repeat(Math.min(depth, deepestIndent))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|[{[]\s*[}\]]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth--;
      return newline() + token;
    }
    if (token === ",") return token + newline();
    return token === ":" ? ": " : token.trim();
  });
}

export function asHex(body: Uint8Array): string {
  const lines: string[] = [];
  for (let offset = 0; offset < body.length; offset += 16) {
    const row = [...body.subarray(offset, offset + 16)];
    const digits = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${offset.toString(16).padStart(5, "0")}  ${digits.padEnd(47)}  ${letters}`);
  }
  return lines.join("\n");
}
