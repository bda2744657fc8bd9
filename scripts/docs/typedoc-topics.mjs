// Sorts the API reference into topics. An export's file decides its topic, so a new one needs no tag.
import { Comment, CommentTag, Converter } from 'typedoc';

/** The first pattern that matches `file#name` wins. typedoc.json has the order on the page. */
const TOPICS = [
  [
    /#(adapters|channel|connection|credentials|delivery_mode|exchange_type|__version__)$/,
    "pika's modules",
  ],
  [/#(exceptions|KeyboardInterrupt)$/, 'Errors'],
  [/^src\/async\/|#connect$/, 'Promise API'],
  [/^src\/blocking\//, 'Blocking API'],
  [/^src\/(consumer|service)\//, 'Workers'],
  [/^src\/rpc\//, 'RPC'],
  [/^src\/select\//, 'Callback API'],
  [/^src\/(parameters|transport)\/|^src\/client\/(.*connection|events)/, 'Connecting'],
  [/^src\/(client|session)\//, 'Channel keywords and callbacks'],
  [/^src\/codec\//, 'Messages and field tables'],
];

export function load({ converter }) {
  converter.on(Converter.EVENT_RESOLVE_BEGIN, ({ project }) => {
    for (const module of project.children) setTopic(module, 'API');
    for (const member of project.getChildByName(['pika-ts']).children) {
      setTopic(member, topicOf(project, member));
    }
  });
  converter.on(Converter.EVENT_CREATE_DOCUMENT, (_, page) => {
    page.frontmatter.category = page.name.startsWith('reference/') ? 'Reference pages' : 'Guides';
    // Otherwise a page is named after its path.
    page.name =
      /^# (.+)/.exec(Comment.combineDisplayParts(page.content))?.[1].replaceAll('`', '') ??
      page.name;
  });
}

function topicOf(project, member) {
  const target = member.isReference() ? member.getTargetReflectionDeep() : member;
  const place = `${project.getSymbolIdFromReflection(target)?.packagePath}#${member.name}`;
  return TOPICS.find(([pattern]) => pattern.test(place))?.[1] ?? 'Other';
}

function setTopic(reflection, topic) {
  reflection.comment ??= new Comment();
  reflection.comment.blockTags.push(new CommentTag('@category', [{ kind: 'text', text: topic }]));
}
