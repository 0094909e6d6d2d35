import type { Approval, Job } from "../api/types";
import { kinds } from "../events";
import { go, link, type Route } from "../route";
import { api } from "../session";
import { FEED_PAGE, useFeed } from "../ui/feed";
import { Select } from "../ui/forms";
import type { Loaded } from "../ui/load";
import { Await, Empty, PageHead, StatusBadge } from "../ui/parts";
import { Row, Rows } from "../ui/Rows";
import { baseName, formatTime, words } from "../ui/text";
import { JobPane } from "./JobPane";
import { NewJob } from "./NewJob";
import { commandsOf, useCallerNames } from "./names";

const STATUSES = ["queued", "running", "paused", "succeeded", "failed", "timed_out", "canceled", "interrupted"];

async function page(status: string | undefined, after: number | undefined): Promise<(Job & { command?: string })[]> {
  const { items } = await api.get("jobs/list", { status, after, newest_first: true, limit: FEED_PAGE });
  const commands = await commandsOf(items.flatMap((job) => job.attempts[0]?.call_id ?? []));
  return items.map((job) => ({ ...job, command: commands.get(job.attempts[0]?.call_id ?? 0) }));
}

export function Jobs({ route: { id, part, query }, approvals }: { route: Route; approvals: Loaded<Approval[]> }) {
  const { status } = query;
  const feed = useFeed(status ?? "", (after) => page(status, after), kinds(/^job\./));
  const nameOf = useCallerNames();
  const isNew = part === "new" || part === "chat";
  const back = link("jobs", undefined, query);
  return (
    <div class={`browser ${id !== undefined || isNew ? "has-pane" : ""}`}>
      <PageHead title="Jobs">
        <a class="button" href={link("jobs", "chat", query)}>
          New chat
        </a>
        <a class="button primary" href={link("jobs", "new", query)}>
          New job
        </a>
      </PageHead>
      <search class="row filters">
        <Select
          label="Status"
          value={status ?? ""}
          options={[["", "Any status"], ...STATUSES.map((one) => [one, words(one)] as const)]}
          onChange={(status) => go("jobs", undefined, { status })}
          isBare
        />
      </search>
      <div class="list card">
        <Await loaded={feed}>
          {({ rows }) =>
            rows.length > 0 ? (
              <Rows
                key={status}
                label="Jobs"
                rows={rows}
                selected={id}
                href={(job) => link("jobs", job.id, query)}
                onScroll={feed.onScroll}
                isPaused={feed.isPaused}
              >
                {(job) => (
                  <Row
                    title={job.command || `Job ${job.id}`}
                    look={job.command && job.worker === "command" ? "code" : undefined}
                    below={[
                      `Job ${job.id}`,
                      job.worker !== "command" && job.worker,
                      formatTime(job.created_at),
                      nameOf(job.principal),
                      baseName(job.workspace),
                    ]}
                  >
                    <StatusBadge status={job.status} />
                  </Row>
                )}
              </Rows>
            ) : (
              <Empty
                icon="jobs"
                title={status ? "No job has this status" : "No jobs yet"}
                text="A job is work that goes on without its client, in the jail like any command."
              />
            )
          }
        </Await>
      </div>
      {id !== undefined && <JobPane key={id} id={id} back={back} approvals={approvals} />}
      {isNew && <NewJob key={part} back={back} isChat={part === "chat"} />}
    </div>
  );
}
