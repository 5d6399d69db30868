import dspy

class Program(dspy.Module):
    def __init__(self):
        super().__init__()
        self.first = dspy.ChainOfThought("text -> gist")
        self.second = dspy.Predict("text, gist -> intent", temperature=0.5)

    def forward(self, text):
        return self.second(text=text, gist=self.first(text=text).gist)
