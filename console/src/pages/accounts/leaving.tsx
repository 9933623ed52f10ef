import { Checkbox, Group, List, Radio, Stack, Text, TextInput } from '@mantine/core';
import { useState } from 'react';
import { useNavigate } from 'react-router';
import { api } from '../../api/client';
import { useLive } from '../../api/queries';
import { DialogButton, WriteDialog, type DialogProps } from '../../components/dialog';
import { Card } from '../../components/layout';
import { Notice } from '../../components/notice';
import { Loaded } from '../../components/states';
import { Aside, Name, Time } from '../../components/text';
import {
  describeForgotten,
  describeUnfinished,
  effectsOfForgetting,
  visible,
  type AccountView,
} from '../../contract';
import { linkTo } from '../../links';
import { useSession } from '../../session/session';

type AccountDialogProps = DialogProps & { id: string };

function SubjectInput({ value, onChange }: { value: string; onChange: (typed: string) => void }) {
  return (
    <TextInput
      label="Subject"
      placeholder="Exact id"
      dir="auto"
      data-autofocus
      value={value}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

export function UnfinishedForgetting({ account: { forgetting } }: { account: AccountView }) {
  if (!forgetting) return null;
  return (
    <Notice tone="warning" title="Forgetting has not finished" quiet>
      {describeUnfinished(forgetting)}
    </Notice>
  );
}

export function ForgetDialog({ id, onClose }: AccountDialogProps) {
  const navigate = useNavigate();
  const [scope, setScope] = useState('subject');
  const [typed, setTyped] = useState('');
  const [isSure, setSure] = useState(false);
  const subject = scope === 'subject' ? typed.trim() : undefined;

  async function forget(reason: string | undefined) {
    const result = await api.forget(id, { subject, reason }, () => {});
    if (result.account !== id) void navigate(linkTo.account(result.account), { replace: true });
    return describeForgotten(result);
  }

  return (
    <WriteDialog
      title="Forget a member, or the whole account?"
      action={subject === undefined ? 'Forget account' : 'Forget member'}
      isDestructive
      isIdempotent
      // An empty subject must never widen into the whole account.
      disabled={subject === '' || !isSure}
      about={id}
      write={forget}
      onClose={onClose}
    >
      <div className="fields">
        <Radio.Group
          label="Whom to forget"
          value={scope}
          onChange={(chosen) => {
            setScope(chosen);
            setSure(false);
          }}
        >
          <Stack gap="xs" mt="xs">
            <Radio value="subject" label="One member" />
            <Radio value="account" label="The account and all its members" />
          </Stack>
        </Radio.Group>
        {scope === 'subject' && <SubjectInput value={typed} onChange={setTyped} />}
      </div>
      <List size="sm">
        {effectsOfForgetting(subject === undefined).map((effect) => (
          <List.Item key={effect}>{effect}</List.Item>
        ))}
      </List>
      <Checkbox
        label={<b>I understand that this cannot be undone</b>}
        checked={isSure}
        onChange={(event) => setSure(event.target.checked)}
      />
    </WriteDialog>
  );
}

/** Resumes `subject`, or without one asks whom to suspend. */
function MemberDialog({ id, subject, onClose }: AccountDialogProps & { subject?: string }) {
  const [typed, setTyped] = useState('');
  const suspended = subject === undefined;
  const params = { id, subject: subject ?? typed.trim() };

  async function write(reason: string | undefined) {
    await api.call('updateMember', { params, body: { suspended, reason } });
    return suspended ? 'The member is suspended.' : 'The member is no longer suspended.';
  }

  return (
    <WriteDialog
      title={suspended ? 'Suspend a member?' : 'Resume this member?'}
      action={suspended ? 'Suspend member' : 'Resume member'}
      isDestructive={suspended}
      isIdempotent
      disabled={params.subject === ''}
      about={subject ?? id}
      write={write}
      onClose={onClose}
    >
      <Text size="sm">
        {suspended
          ? 'Its requests will be refused, with any key, token or app. Other members can still call.'
          : "Its requests will be served again, within the account's limits."}
      </Text>
      {suspended && <SubjectInput value={typed} onChange={setTyped} />}
    </WriteDialog>
  );
}

export function MembersCard({ id }: { id: string }) {
  const query = useLive('listSuspendedMembers', { params: { id } }, 10_000);
  const isHidden = !useSession().may('updateMember');
  const button = (label: string, subject?: string) => (
    <DialogButton
      size="xs"
      isHidden={isHidden}
      aria-label={subject && `${label} ${visible(subject)}`}
      dialog={(onClose) => <MemberDialog id={id} subject={subject} onClose={onClose} />}
    >
      {label}
    </DialogButton>
  );
  return (
    <Card title="Suspended members" aside={button('Suspend a member')}>
      <Loaded query={query}>
        {({ members }) => (
          <Stack gap="xs">
            {members.length === 0 && <Aside>None.</Aside>}
            {members.map(({ subject, since }) => (
              <Group key={subject} justify="space-between" wrap="nowrap" fz="sm">
                <div>
                  <Name whole>{subject}</Name>
                  <Aside>
                    Since <Time at={since} style="minute" />
                  </Aside>
                </div>
                {button('Resume', subject)}
              </Group>
            ))}
          </Stack>
        )}
      </Loaded>
    </Card>
  );
}
