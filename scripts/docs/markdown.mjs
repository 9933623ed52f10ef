export const code = (text) => `\`${text}\``;

export const codeList = (texts, separator = ', ') => texts.map(code).join(separator);

export const linkTo = (heading) => `[${heading}](#${heading.toLowerCase().replaceAll(' ', '-')})`;

export function table(headings, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [headings, headings.map(() => '-'), ...rows].map(line).join('\n');
}
