import { ApiError, send, type RouteName } from './client';
import type { Query } from './links';

export interface Export {
  label: string;
  route: RouteName;
  fileName: string;
  query: Query;
}

export function saveFile(content: Blob, fileName: string): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(content);
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Fetched rather than linked, so that the token travels in a header. Only a whole file is saved. */
export async function download(
  { route, fileName, query }: Export,
  signal: AbortSignal,
  onProgress: (bytes: number) => void,
): Promise<void> {
  const response = await send(route, { query, signal });
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      onProgress((bytes += chunk.length));
      output.enqueue(chunk);
    },
  });
  const counted = new Response(response.body!.pipeThrough(counter), { headers: response.headers });
  const content = await counted.blob().catch(() => {
    throw new ApiError('The export was cut short, so no file was saved.');
  });
  saveFile(content, fileName);
}
