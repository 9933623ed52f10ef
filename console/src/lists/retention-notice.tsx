import {
  formatDuration,
  reachesPastRetention,
  retentionPhrase,
  shortestRetention,
} from '../contract';
import { useSession } from '../session/session';
import { Notice } from '../components/notice';
import { Time } from '../components/text';

interface RetentionNoticeProps {
  period: { from?: string; to?: string };
  kept: 'tasks' | 'calls';
}

export function RetentionNotice({ period, kept }: RetentionNoticeProps) {
  const { gateway } = useSession();
  if (!reachesPastRetention(period, gateway, kept)) return null;
  const keptMs = shortestRetention(gateway, kept);
  const oldest = new Date(Date.parse(gateway.now) - keptMs).toISOString();
  return (
    <Notice tone="warning" title="This period reaches past what is kept" quiet>
      {retentionPhrase(gateway, kept, formatDuration)}, so older ones are gone: those before{' '}
      <Time at={oldest} style="minute" />. A legal hold or a longer retention may keep some.
    </Notice>
  );
}
