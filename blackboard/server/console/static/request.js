// Asking the server, which answers this header with a problem document in place of an error page.

export class Refusal extends Error {
  constructor(status, { code, detail = `The server answered ${status}.` }) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

export async function request(url, { why = "acting", ...options } = {}) {
  const response = await fetch(url, { ...options, headers: { "Console-Script": why } });
  if (response.ok) return response;
  throw new Refusal(response.status, await response.json().catch(() => ({})));
}

export function explain(error) {
  if (error instanceof Refusal) return error.message;
  return "The server did not answer. What you typed is still here: try again when it is back.";
}

// The body is HTML from the console's own templates, in which others' words are already escaped.
export async function fill(element, response) {
  element.innerHTML = await response.text();
}
