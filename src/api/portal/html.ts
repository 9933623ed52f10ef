const ENTITIES: Record<string, string> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  '"': '&quot;',
  "'": '&#39;',
};

/** Markup that is safe to send as it is. */
export class Html {
  constructor(readonly markup: string) {}
}

type Content = Html | string | number | false | null | undefined | Content[];

function markupOf(content: Content): string {
  if (content instanceof Html) return content.markup;
  if (Array.isArray(content)) return content.map(markupOf).join('');
  if (content === false) return '';
  return String(content ?? '').replace(/[&<>"']/g, (character) => ENTITIES[character]!);
}

/** A template that escapes each value, so that it stays text in an element or a quoted attribute. */
export function html(strings: TemplateStringsArray, ...values: Content[]): Html {
  return new Html(String.raw({ raw: strings }, ...values.map(markupOf)));
}
