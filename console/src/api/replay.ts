import { ApiError, send } from './client';
import type { ReplayBody, ReplayLine, ReplayResult } from './shared';

export async function replay(
  body: ReplayBody,
  signal: AbortSignal,
  onProgress: (fraction: number) => void,
): Promise<ReplayResult> {
  const response = await send('replay', { query: { format: 'ndjson' }, body, signal });
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (unfinished + chunk.value).split('\n');
    unfinished = lines.pop() ?? '';
    for (const line of lines.map((text) => JSON.parse(text) as ReplayLine)) {
      if ('result' in line) return line.result;
      if ('problem' in line) throw new ApiError(line.problem.detail, line.problem.status);
      onProgress(line.progress.fraction);
    }
  }
  throw new ApiError('The replay was cut short.');
}
